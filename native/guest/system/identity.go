package system

import (
	"errors"
	"strings"
	"syscall"

	"hearth/native/sys"
)

// ApplyNames sets the hostname, the machine id and the name server.
func ApplyNames(settings Settings) error {
	hostname := settings.Line("hostname")
	if !sys.Exists("/etc") {
		syscall.Mkdir("/etc", 0o755)
	}
	hosts := []string{"127.0.0.1 localhost", "::1 localhost", settings.Line("address") + " " + hostname}
	failures := []error{
		syscall.Sethostname([]byte(hostname)),
		setLine("/etc/hostname", hostname),
		manageLines("/etc/hosts", hosts, 0o644),
	}
	if settings.Has("machine-id") {
		failures = append(failures, setLine("/etc/machine-id", settings.Line("machine-id")))
	}
	if !settings.Has("dhcp") {
		failures = append(failures, setLine("/etc/resolv.conf", "nameserver "+settings.Line("dns")))
	}
	return errors.Join(failures...)
}

// ApplyKeys replaces hearth's lines in root's authorized_keys.
func ApplyKeys(settings Settings, root Account) error {
	folder := root.Home + "/.ssh"
	file := folder + "/authorized_keys"
	if !sys.Exists(folder) {
		syscall.Mkdir(root.Home, 0o700)
		syscall.Mkdir(folder, 0o700)
	}
	if !IsImage() {
		return manageLines(file, strings.Split(string(settings["authorized-keys"]), "\n"), 0o600)
	}
	err := manageLines(file, strings.Split(string(settings["image-authorized-keys"]), "\n"), 0o600)
	// SSH servers ignore keys that anyone but root could replace, and images often loosen root's home.
	for _, path := range []string{root.Home, folder, file} {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil && (stat.Uid != 0 || stat.Mode&0o022 != 0) {
			syscall.Chown(path, 0, -1)
			syscall.Chmod(path, stat.Mode&0o7755)
		}
	}
	return err
}
