package system

import (
	"path/filepath"
	"strings"
	"time"

	"hearth/native/sys"
)

// This file concerns the root's own init and sshd, where it has them.

const sshdHostKey = "/etc/ssh/ssh_host_ed25519_key"

// IsSystemd reports whether a program is systemd.
func IsSystemd(program string) bool {
	return IsSameFile(program, "/lib/systemd/systemd") || IsSameFile(program, "/usr/lib/systemd/systemd")
}

// AwaitSystemd returns once systemctl works, or after two minutes.
func AwaitSystemd() {
	for deadline := time.Now().Add(2 * time.Minute); !sys.Exists("/run/systemd/private") && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
}

// StartsOwnSshd reports whether the root's init is set to start an sshd on port 22.
func StartsOwnSshd() bool {
	enabled := matches("/etc/systemd/system/*.wants/ssh.s*", "/etc/systemd/system/*.wants/sshd.s*", "/etc/runlevels/*/sshd", "/etc/rc[2-5].d/S*ssh*")
	if len(enabled) == 0 || !IsExecutable("/usr/sbin/sshd") {
		return false
	}
	namesPorts := false
	for _, file := range matches("/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/*.conf") {
		for line := range strings.Lines(string(sys.ReadFile(file))) {
			if words := strings.Fields(line); len(words) > 1 && strings.EqualFold(words[0], "Port") {
				if words[1] == "22" {
					return true
				}
				namesPorts = true
			}
		}
	}
	return !namesPorts
}

func matches(patterns ...string) []string {
	var all []string
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		all = append(all, found...)
	}
	return all
}

// LendHostKey has the root's own sshd serve the VM's host key, without putting that on the disk.
func LendHostKey(settings Settings) error {
	if !sys.Exists(sshdHostKey) {
		overwrite(sshdHostKey, nil, 0o600)
	}
	return Cover(sshdHostKey, settings["openssh-host-key"], 0o600)
}

// HasLentHostKey reports whether LendHostKey was called during this boot.
func HasLentHostKey() bool {
	return sys.Exists(coverOf(sshdHostKey))
}
