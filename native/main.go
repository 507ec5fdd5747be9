// hearth-native does what Node can't: it is a guest's first process, enters namespaces, and supervises in a megabyte.
// docs/native.md describes its subcommands. Every decision is made in TypeScript, and reaches it as arguments or files.
package main

import (
	"os"
	"runtime"

	"hearth/native/forward"
	"hearth/native/guest/agent"
	"hearth/native/guest/boot"
	"hearth/native/launch"
	"hearth/native/supervise"
	"hearth/native/sys"
)

// Namespaces and credentials belong to a thread, and /proc shows the first one's. So main stays on that thread.
func init() {
	runtime.LockOSThread()
}

func main() {
	sys.SetProcessName(sys.ProgramName)
	// The kernel starts a guest's first process under this name.
	if os.Args[0] == "/init" {
		boot.Main()
	}
	if len(os.Args) < 2 {
		usage()
	}
	args := os.Args[2:]
	switch os.Args[1] {
	case "guest":
		guest(args)
	case "-c":
		// su runs this program as a user's shell.
		agent.EnterSession()
	case "launch":
		launch.VMM(args)
	case "sandbox":
		launch.Sandbox(args)
	case "network-helper":
		launch.NetworkHelper(args)
	case "forward":
		forward.Main()
	case "balance":
		forward.Balance(args)
	case "hold-ports":
		forward.Hold(args)
	case "supervise":
		supervise.Main(args)
	default:
		usage()
	}
}

func guest(args []string) {
	if len(args) == 0 {
		usage()
	}
	switch args[0] {
	case "agent":
		agent.Main(args[1:])
	case "set-up":
		agent.SetUpCloudImage()
	case "beside-init":
		boot.BesideInit(args[1:])
	case "entrypoint":
		boot.EnterEntrypoint(args[1:])
	case "ssh-session":
		boot.EnterSSHSession()
	default:
		usage()
	}
}

func usage() {
	sys.Exit(2, "usage: hearth-native guest|launch|sandbox|forward|balance|hold-ports|supervise ...; hearth runs these by itself")
}
