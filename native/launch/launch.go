// Package launch becomes a VMM or a sandboxed process, in the same pid, after doing what Node can't.
// Each subcommand takes its settings as one word of JSON, and then the program's own words.
package launch

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"syscall"

	"hearth/native/sys"
)

// failedStatus tells a failure here from one of the program's own.
const failedStatus = 125

// must ends the process if a step has failed. The format says which step.
func must(err error, format string, args ...any) {
	if err != nil {
		sys.Exit(failedStatus, "%s: %v", fmt.Sprintf(format, args...), err)
	}
}

func mustOpen(file string, flags int) int {
	fd, err := sys.Open(file, flags, 0o600)
	must(err, "can't open %s", file)
	return fd
}

func mustPipe() (int, int) {
	reading, writing, err := sys.Pipe()
	must(err, "can't make a pipe")
	return reading, writing
}

// parse fills in the settings, and returns the words after them.
func parse(args []string, settings any) []string {
	if len(args) == 0 {
		sys.Exit(failedStatus, "the settings are missing")
	}
	must(json.Unmarshal([]byte(args[0]), settings), "can't read the settings")
	return args[1:]
}

// openTree opens the tree of hearth's that holds a program, and returns the program's path within it.
// A user other than root may not pass through the home, and so reaches the program through that descriptor.
// For root, and for any other program, it returns -1.
func openTree(program string, user uint32) (int, string) {
	tree := path.Dir(path.Dir(program))
	if user == 0 || !path.IsAbs(program) || !sys.Exists(tree+"/tree.json") {
		return -1, program
	}
	return mustOpen(tree, syscall.O_RDONLY), program[len(tree):]
}

// reachable returns a path by which user can execute the program. Call it before anything is mounted over the home.
func reachable(program string, user uint32) string {
	tree, inTree := openTree(program, user)
	if tree < 0 {
		return program
	}
	sys.KeepOnExec(tree)
	return pathOfFd(tree) + inTree
}

func execute(argv []string) {
	sys.ResetSignals()
	must(syscall.Exec(argv[0], argv, os.Environ()), "can't run %s", argv[0])
}
