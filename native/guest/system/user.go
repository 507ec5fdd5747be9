package system

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"hearth/native/sys"
)

// This file makes the ordinary user whom the setting "user" asks for, as "NAME UID".

// sudoersFile also records, across boots, whom hearth has given keys.
const sudoersFile = "/etc/sudoers.d/hearth"

// ApplyUser makes the user, and lets that user use sudo. An earlier one keeps the account, and loses sudo and the keys.
func ApplyUser(settings Settings) error {
	name, uid, _ := strings.Cut(settings.Line("user"), " ")
	earlier, _, _ := strings.Cut(ReadLine(sudoersFile), " ")
	if earlier != "" && earlier != name {
		if account, found := findUser(earlier); found && sys.Exists(keysFileOf(account)) {
			if err := writeKeys(account, nil); err != nil {
				return err
			}
		}
		syscall.Unlink(sudoersFile)
	}
	if name == "" {
		return nil
	}
	if _, exists := findUser(name); !exists {
		if err := addUser(name, uid); err != nil {
			return fmt.Errorf("user %s can't be made: %w", name, err)
		}
	}
	if earlier == name {
		return nil
	}
	os.MkdirAll("/etc/sudoers.d", 0o750)
	return replaceAtomically(sudoersFile, []byte(name+" ALL=(ALL:ALL) NOPASSWD: ALL\n"), 0o440)
}

func addUser(name, uid string) error {
	if other, _ := findUser(uid); other.Name != "" {
		return fmt.Errorf("uid %s belongs to %s; name that user, or set spec.user.uid", uid, other.Name)
	}
	shell := "/bin/sh"
	if IsExecutable("/bin/bash") {
		shell = "/bin/bash"
	}
	listShell(shell)
	gid := groupFor(name, uid)
	if useradd, found := (Environment{"PATH=" + DefaultPath}).FindProgram("useradd", "/"); found {
		// sshd takes the default, "!", for a locked account.
		return Run(useradd, "--create-home", "--uid", uid, "--gid", gid, "--shell", shell, "--password", "*", name)
	}
	if sys.Exists("/etc/shadow") {
		appendLine("/etc/shadow", name+":*:::::::")
	}
	appendLine("/etc/passwd", strings.Join([]string{name, "x", uid, gid, "", "/home/" + name, shell}, ":"))
	account, found := findUser(name)
	if !found {
		return syscall.EROFS
	}
	if err := os.MkdirAll(account.Home, 0o755); err != nil {
		return err
	}
	return os.Chown(account.Home, int(account.UID), int(account.GID))
}

// groupFor returns the gid of the group that has the user's name or number, which it makes if there is none.
func groupFor(name, uid string) string {
	groups := table("/etc/group", 4)
	if index := slices.IndexFunc(groups, func(row []string) bool { return row[0] == name || row[2] == uid }); index >= 0 {
		return groups[index][2]
	}
	appendLine("/etc/group", name+":x:"+uid+":")
	if sys.Exists("/etc/gshadow") {
		appendLine("/etc/gshadow", name+":!::")
	}
	return uid
}
