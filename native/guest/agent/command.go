package agent

// This file turns a request to start a process into a program, an environment and a folder.

import (
	"encoding/json"
	"os"
	"path"
	"strings"
	"syscall"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

type terminalSize struct {
	Cols, Rows uint16
}

type startRequest struct {
	// Argv is empty for the user's shell.
	Argv []string
	// Env holds NAME=value.
	Env       []string
	Cwd, User string
	Tty       *terminalSize
	// Session asks for a login session, where the guest has logind.
	Session bool
	Detach  bool
	// Follow, with Detach, keeps the stream attached until it is closed.
	Follow    bool
	TimeoutMs int64
}

// command is ready to be executed. EnterSession reads it as JSON.
type command struct {
	Program string
	Argv    []string
	Env     system.Environment
	Cwd     string
	account system.Account
}

func resolveCommand(request startRequest) (command, error) {
	account, err := system.FindAccount(request.User)
	if err != nil {
		return command{}, withErrno(syscall.EINVAL, "%v", err)
	}
	resolved := command{Argv: request.Argv, Cwd: inHome(account, request.Cwd), account: account}
	if folder, err := os.Stat(resolved.Cwd); err != nil || !folder.IsDir() {
		if request.Cwd != "" {
			return command{}, withErrno(syscall.ENOENT, "there is no folder %s", resolved.Cwd)
		}
		resolved.Cwd = "/"
	}
	resolved.Env = system.MergeEnvironments([]string{"PATH=" + system.DefaultPath}, rootsVariables(), account.Variables(), request.Env)
	if len(request.Argv) == 0 {
		resolved.Program, resolved.Argv = account.ShellCommand()
		return resolved, nil
	}
	program, found := resolved.Env.FindProgram(request.Argv[0], resolved.Cwd)
	if !found {
		return resolved.throughShell(), nil
	}
	resolved.Program = program
	return resolved, nil
}

// throughShell leaves a program that can't be executed to the shell, which may have it built in or take it for a
// script. Otherwise the shell complains and exits in the way that callers know.
func (c command) throughShell() command {
	c.Program = "/bin/sh"
	c.Argv = append([]string{"sh", "-c", `exec "$@"`, "sh"}, c.Argv...)
	return c
}

// inHome resolves a path that is relative or starts with ~.
func inHome(account system.Account, file string) string {
	if path.IsAbs(file) {
		return file
	}
	if file == "" || file == "~" {
		return account.Home
	}
	return strings.TrimSuffix(account.Home, "/") + "/" + strings.TrimPrefix(file, "~/")
}

// rootsVariables are a container image's Env, or else what PAM would read for a login.
func rootsVariables() []string {
	if image := sys.ReadFile(system.ImageFolder + "/env"); image != nil {
		return system.Settings{"env": image}.Words("env")
	}
	var variables []string
	for _, file := range []string{"/etc/environment", "/etc/default/locale"} {
		for line := range strings.Lines(string(sys.ReadFile(file))) {
			name, value, found := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
			if found && !strings.HasPrefix(name, "#") {
				variables = append(variables, name+"="+strings.Trim(value, `"'`))
			}
		}
	}
	return variables
}

// sessionFd is the pipe on which EnterSession gets its command.
const sessionFd = 3

// sessionOpener returns the words of an su that opens a session with logind and runs EnterSession in it, or nil.
func sessionOpener(request startRequest, account system.Account) []string {
	if !request.Session || account.Name == "" || strings.Contains(request.User, ":") {
		return nil
	}
	su, found := system.Environment{"PATH=/usr/bin:/bin"}.FindProgram("su", "/")
	self, err := os.Executable()
	if !found || err != nil || !sys.Exists("/run/systemd/seats") || !sys.Exists("/etc/pam.d/runuser") {
		return nil
	}
	return []string{su, "--shell", self, "--session-command", "session", "--", account.Name}
}

// EnterSession becomes the command, with what PAM has added to the environment. It runs as the command's user.
func EnterSession() {
	var wanted command
	err := json.Unmarshal(sys.ReadAll(sessionFd), &wanted)
	syscall.Close(sessionFd)
	if err == nil {
		err = os.Chdir(wanted.Cwd)
	}
	if err == nil {
		wanted.Env = system.MergeEnvironments(os.Environ(), wanted.Env)
		sys.ResetSignals()
		syscall.Exec(wanted.Program, wanted.Argv, wanted.Env)
		wanted = wanted.throughShell()
		err = syscall.Exec(wanted.Program, wanted.Argv, wanted.Env)
	}
	sys.Exit(126, "hearth: %v", err)
}
