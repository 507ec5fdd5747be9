package agent

import (
	"strings"
	"syscall"
)

const (
	userAttributes = "user."
	// mostAttributeBytes bounds a file's list of names, each value, and the sum of what is reported.
	mostAttributeBytes = 8 << 10
)

func attributeNames(path string) (names []string) {
	var list [mostAttributeBytes]byte
	size, _ := syscall.Listxattr(path, list[:])
	for name := range strings.SplitSeq(string(list[:max(size, 0)]), "\x00") {
		if strings.HasPrefix(name, userAttributes) {
			names = append(names, name)
		}
	}
	return names
}

// readAttributes returns each as NAME=value, without its namespace. It leaves out those that can't be read.
func readAttributes(path string) []string {
	attributes := []string{}
	left := mostAttributeBytes
	for _, name := range attributeNames(path) {
		value := make([]byte, left)
		if size, err := syscall.Getxattr(path, name, value); err == nil && size <= left {
			attributes = append(attributes, name[len(userAttributes):]+"="+string(value[:size]))
			left -= size
		}
	}
	return attributes
}

func setAttributes(path string, attributes []string) error {
	for _, name := range attributeNames(path) {
		if err := syscall.Removexattr(path, name); err != nil {
			return err
		}
	}
	for _, attribute := range attributes {
		name, value, _ := strings.Cut(attribute, "=")
		if err := syscall.Setxattr(path, userAttributes+name, []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}
