package system

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"hearth/native/sys"
)

// Account is a user to run something as.
type Account struct {
	// Name is empty for a number that /etc/passwd does not have.
	Name        string
	UID, GID    uint32
	Groups      []uint32
	Home, Shell string
}

// table returns those lines of a file like /etc/passwd that have all of their columns.
func table(file string, columns int) [][]string {
	var rows [][]string
	for line := range strings.Lines(string(sys.ReadFile(file))) {
		if row := strings.Split(strings.TrimSuffix(line, "\n"), ":"); len(row) >= columns {
			rows = append(rows, row)
		}
	}
	return rows
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != 1<<32-1
}

// FindAccount takes USER or USER:GROUP, each a name or a number, as Docker does. An empty USER is root.
func FindAccount(text string) (Account, error) {
	user, group, _ := strings.Cut(text, ":")
	account, found := findUser(cmp.Or(user, "0"))
	if !found {
		return account, fmt.Errorf("user %s is not in /etc/passwd", user)
	}
	if group == "" && account.Name == "" {
		return account, nil
	}
	gid, hasGroup := parseID(group)
	for _, row := range table("/etc/group", 4) {
		id, _ := parseID(row[2])
		if !hasGroup && group != "" && row[0] == group {
			gid = id
			hasGroup = true
		}
		if account.Name != "" && slices.Contains(strings.Split(row[3], ","), account.Name) {
			account.Groups = append(account.Groups, id)
		}
	}
	if hasGroup {
		account.GID = gid
	} else if group != "" {
		return account, fmt.Errorf("group %s is not in /etc/group", group)
	}
	if !slices.Contains(account.Groups, account.GID) {
		account.Groups = append(account.Groups, account.GID)
	}
	return account, nil
}

func findUser(user string) (Account, bool) {
	for _, row := range table("/etc/passwd", 7) {
		uid, hasUID := parseID(row[2])
		gid, hasGID := parseID(row[3])
		if hasUID && hasGID && (row[0] == user || row[2] == user) {
			return Account{Name: row[0], UID: uid, GID: gid, Home: cmp.Or(row[5], "/"), Shell: cmp.Or(row[6], "/bin/sh")}, true
		}
	}
	uid, isNumber := parseID(user)
	return Account{UID: uid, Home: "/", Shell: "/bin/sh"}, isNumber || user == "root"
}

// Credential is the account as syscall.ForkExec takes it.
func (a Account) Credential() *syscall.Credential {
	return &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}
}

// Variables say who the user is, as a login would.
func (a Account) Variables() []string {
	variables := []string{"HOME=" + a.Home, "SHELL=" + a.Shell}
	if a.Name == "" {
		return variables
	}
	return append(variables, "USER="+a.Name, "LOGNAME="+a.Name)
}

// ShellCommand returns the path and the words of an interactive shell. In a container image it is no login shell,
// since /etc/profile would reset the image's PATH.
func (a Account) ShellCommand() (string, []string) {
	if IsImage() {
		return a.Shell, []string{a.Shell}
	}
	return a.Shell, []string{"-" + path.Base(a.Shell)}
}

// EnsureRootAccount adds what a bare container image lacks for a login.
func EnsureRootAccount() Account {
	if root, _ := findUser("root"); root.Name == "" {
		appendLine("/etc/passwd", "root:x:0:0:root:/root:/bin/sh")
	}
	if !IsExecutable("/bin/sh") {
		syscall.Mkdir("/bin", 0o755)
		syscall.Unlink("/bin/sh")
		syscall.Symlink(Busybox, "/bin/sh")
	}
	root, _ := findUser("root")
	if name := path.Base(root.Shell); !IsExecutable(root.Shell) || name == "nologin" || name == "false" {
		Say("root's shell, " + root.Shell + ", allows no login, so it is now /bin/sh")
		root.Shell = "/bin/sh"
		setRootShell(root.Shell)
	}
	listShell(root.Shell)
	return root
}

// dropbear refuses a shell that is not listed.
func listShell(shell string) {
	if !slices.Contains(strings.Split(string(sys.ReadFile("/etc/shells")), "\n"), shell) {
		appendLine("/etc/shells", shell)
	}
}

func setRootShell(shell string) {
	lines := strings.Split(string(sys.ReadFile("/etc/passwd")), "\n")
	for index, line := range lines {
		if strings.HasPrefix(line, "root:") {
			lines[index] = line[:strings.LastIndexByte(line, ':')+1] + shell
		}
	}
	replaceAtomically("/etc/passwd", []byte(strings.Join(lines, "\n")), 0o644)
}

func appendLine(file, line string) {
	if before := sys.ReadFile(file); len(before) > 0 && before[len(before)-1] != '\n' {
		line = "\n" + line
	}
	if opened, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
		opened.WriteString(line + "\n")
		opened.Close()
	}
}
