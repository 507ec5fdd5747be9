// Package system has what both the boot kit's first process and the guest agent do to the guest's Linux.
package system

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"hearth/native/sys"
)

// Where things are in a guest on the boot kit.
const (
	Kit            = "/.hearth"
	Program        = Kit + "/bin/" + sys.ProgramName
	Busybox        = Kit + "/bin/busybox"
	SettingsFolder = Kit + "/settings"
	// ImageFolder holds the config of the container image that the root was made from.
	ImageFolder = "/.hearth-image"
	DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

const settingsVersion = "1"

// Settings are the files of the settings disk, by name. src/guest/settings.ts writes them. None is ever evaluated.
type Settings map[string][]byte

// ReadSettings reads a "newc" cpio archive that has no folders.
func ReadSettings(archive io.Reader) (Settings, error) {
	const headerBytes, sizeField, nameSizeField, maxBytes = 110, 6, 11, 16 << 20
	settings := Settings{}
	take := func(count, after int) ([]byte, error) {
		padded := make([]byte, count+-(after+count)&3)
		_, err := io.ReadFull(archive, padded)
		return padded[:count], err
	}
	for {
		var header [headerBytes]byte
		if _, err := io.ReadFull(archive, header[:]); err != nil {
			return nil, err
		}
		size, sizeErr := strconv.ParseUint(string(header[6+8*sizeField:][:8]), 16, 32)
		nameSize, nameErr := strconv.ParseUint(string(header[6+8*nameSizeField:][:8]), 16, 8)
		if string(header[:6]) != "070701" || sizeErr != nil || nameErr != nil || size > maxBytes {
			return nil, errors.New("it is not a cpio archive")
		}
		terminated, err := take(int(nameSize), headerBytes)
		if err != nil {
			return nil, err
		}
		name := strings.TrimSuffix(string(terminated), "\x00")
		if name == "TRAILER!!!" {
			break
		}
		if settings[name], err = take(int(size), 0); err != nil {
			return nil, err
		}
	}
	if version := settings.Line("version"); version != settingsVersion {
		return nil, fmt.Errorf("it has version %q, but this boot kit reads version %s", version, settingsVersion)
	}
	return settings, nil
}

// Store keeps the settings as files, for the kit's other processes. A file that exists keeps its inode.
func (s Settings) Store() error {
	for name, data := range s {
		if err := overwrite(SettingsFolder+"/"+name, data, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// StoredSettings reads what Store wrote.
func StoredSettings() Settings {
	return readFolder(SettingsFolder)
}

// ImageConfig is empty unless the root was made from a container image. src/image/oci/kit-files.ts writes it.
func ImageConfig() Settings {
	return readFolder(ImageFolder)
}

// IsImage reports whether the root was made from a container image.
func IsImage() bool {
	return sys.Exists(ImageFolder)
}

func readFolder(folder string) Settings {
	files := Settings{}
	for _, name := range sys.Entries(folder) {
		files[name] = sys.ReadFile(folder + "/" + name)
	}
	return files
}

// Has reports whether there is such a file, even an empty one.
func (s Settings) Has(name string) bool {
	_, has := s[name]
	return has
}

// Line is a file's first line.
func (s Settings) Line(name string) string {
	line, _, _ := bytes.Cut(s[name], []byte("\n"))
	return string(line)
}

// Number is a file's first line as a number, or else 0.
func (s Settings) Number(name string) int64 {
	number, _ := strconv.ParseInt(s.Line(name), 10, 64)
	return number
}

// Words reads a file of words that each end in NUL.
func (s Settings) Words(name string) []string {
	words := strings.Split(string(s[name]), "\x00")
	return words[:len(words)-1]
}

// Word is the first of Words, unless that is missing or empty.
func (s Settings) Word(name, otherwise string) string {
	if words := s.Words(name); len(words) > 0 && words[0] != "" {
		return words[0]
	}
	return otherwise
}

// OpenConsole opens /dev/console for writing.
func OpenConsole() (int, error) {
	return sys.Open("/dev/console", syscall.O_WRONLY|syscall.O_NOCTTY, 0)
}

// Say prints a line on the console.
func Say(text string) {
	if console, err := OpenConsole(); err == nil {
		file := os.NewFile(uintptr(console), "console")
		file.WriteString("hearth: " + text + "\n")
		file.Close()
	}
}

// OnKitLibraries is the command for one of the kit's programs that needs libraries.
func OnKitLibraries(name string, args ...string) []string {
	return append([]string{Kit + "/lib/ld.so", "--inhibit-cache", "--library-path", Kit + "/lib", Kit + "/bin/" + name}, args...)
}
