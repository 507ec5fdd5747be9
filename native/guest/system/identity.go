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

// ApplyKeys replaces hearth's lines in the authorized_keys of root, and of the VM's ordinary user.
func ApplyKeys(settings Settings, root Account) error {
	setting := "authorized-keys"
	if IsImage() {
		setting = "image-authorized-keys"
	}
	keys := strings.Split(string(settings[setting]), "\n")
	err := writeKeys(root, keys)
	if name, _, hasUser := strings.Cut(settings.Line("user"), " "); hasUser {
		if user, exists := findUser(name); exists {
			err = errors.Join(err, writeKeys(user, keys))
		}
	}
	return err
}

func keysFileOf(account Account) string {
	return account.Home + "/.ssh/authorized_keys"
}

// writeKeys leaves a shared folder alone, where the keys might let the VM's users log in to the host.
func writeKeys(account Account, keys []string) error {
	if isInSharedFolder(keysFileOf(account)) {
		return nil
	}
	folder := account.Home + "/.ssh"
	if !sys.Exists(folder) {
		syscall.Mkdir(account.Home, 0o700)
		syscall.Mkdir(folder, 0o700)
	}
	err := manageLines(keysFileOf(account), keys, 0o600)
	if account.UID == 0 && !IsImage() {
		return err
	}
	// SSH servers ignore keys that anyone but the user could replace, and images often loosen root's home.
	for _, path := range []string{account.Home, folder, keysFileOf(account)} {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil && (stat.Uid != account.UID || stat.Mode&0o022 != 0) && !isInSharedFolder(path) {
			syscall.Chown(path, int(account.UID), int(account.GID))
			syscall.Chmod(path, stat.Mode&0o7755)
		}
	}
	return err
}
