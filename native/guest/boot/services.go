package boot

import (
	"cmp"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

const restartDelay = time.Second

// isShuttingDown keeps services from being started again.
var isShuttingDown atomic.Bool

// keepAgentRunning returns once the first agent says that the boot may go on. An agent takes port 22 before that,
// unless it leaves it to the root's own sshd.
func keepAgentRunning(mode string) {
	goOn, says, err := sys.Pipe()
	must(err, "the agent can't be started")
	go func() {
		null := sys.Null()
		for !isShuttingDown.Load() {
			child, err := system.Spawn(system.Program, []string{sys.ProgramName, "guest", "agent", mode}, &syscall.ProcAttr{
				Files: sys.Files(null, null, null, says),
				Sys:   &syscall.SysProcAttr{Setsid: true},
			})
			if says != null {
				syscall.Close(says)
				says = null
			}
			if err == nil {
				<-child.Done
			}
			time.Sleep(restartDelay)
		}
	}()
	sys.ReadAll(goOn)
	syscall.Close(goOn)
}

func serveConsoles(root system.Account) {
	go keepShellRunning(root, "/dev/ttyS0", "vt100")
	if strings.Contains(system.ReadLine("/sys/class/tty/console/active"), "tty0") {
		go keepShellRunning(root, "/dev/tty1", "linux")
	}
}

func keepShellRunning(root system.Account, device, terminalType string) {
	folder := "/"
	if sys.Exists(root.Home) {
		folder = root.Home
	}
	environment := system.MergeEnvironments(loginEnvironment(root), []string{"TERM=" + terminalType})
	program, argv := root.ShellCommand()
	for !isShuttingDown.Load() {
		// The shell makes the terminal its controlling one, which gives it job control.
		terminal, _ := sys.Open(device, syscall.O_RDWR|syscall.O_NOCTTY, 0)
		child, err := system.Spawn(program, argv, &syscall.ProcAttr{
			Dir:   folder,
			Env:   environment,
			Files: sys.Files(terminal, terminal, terminal),
			Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: true},
		})
		syscall.Close(terminal)
		if err != nil || child.ExitCode() != 0 {
			time.Sleep(restartDelay)
		}
	}
}

func loginEnvironment(account system.Account) system.Environment {
	return system.MergeEnvironments([]string{"PATH=" + system.DefaultPath}, system.ImageConfig().Words("env"), account.Variables())
}

// EnterSSHSession starts an SSH session in a container image's root, with the image's Env.
// An SSH server sets a PATH of its own, so each of hearth's keys names this as its command.
func EnterSSHSession() {
	shell := cmp.Or(os.Getenv("SHELL"), "/bin/sh")
	argv := []string{shell}
	if command := os.Getenv("SSH_ORIGINAL_COMMAND"); command != "" {
		argv = append(argv, "-c", command)
	}
	os.Unsetenv("SSH_ORIGINAL_COMMAND")
	// What the login has set to say who it is stays.
	var own []string
	for _, name := range []string{"HOME", "USER", "LOGNAME", "SHELL", "TERM"} {
		if value, isSet := os.LookupEnv(name); isSet {
			own = append(own, name+"="+value)
		}
	}
	err := syscall.Exec(shell, argv, system.MergeEnvironments(os.Environ(), system.ImageConfig().Words("env"), own))
	sys.Exit(cantExecuteStatus, "hearth: %s can't be run: %v", shell, err)
}
