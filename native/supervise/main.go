// Package supervise is the part of hearth's two supervisors that has to be small, or needs system calls that Node lacks.
// docs/host-processes.md describes the roles.
package supervise

import (
	"encoding/hex"
	"strings"
	"syscall"
	"time"

	"hearth/native/sys"
)

// Main takes ROLE FOLDER NAME [ID]. FOLDER is an absolute path, or one in hexadecimal.
func Main(args []string) {
	if len(args) < 3 {
		usage()
	}
	role := args[0]
	if role == "heartbeat" {
		watchHeartbeat(args[1:])
		return
	}
	unit := unitPath{folder: args[1], name: args[2]}
	if !strings.HasPrefix(unit.folder, "/") {
		decoded, _ := hex.DecodeString(unit.folder)
		unit.folder = string(decoded)
	}
	id := args[len(args)-1]
	syscall.Umask(0o077)
	syscall.Chdir("/")

	switch role {
	case "start":
		answerWith(func() error { return start(unit) })
	case "revive":
		answerWith(func() error { return revive(unit) })
	case "remove":
		answerWith(func() error { return remove(unit) })
	case "become":
		becomeForShim(unit, id)
	case "watchdog":
		runWatchdog(unit)
	case "launch":
		launchService(mustLoadStart(unit, id))
	case "finish":
		finishService(mustLoadStart(unit, id))
	case "copy":
		copyServiceOutput(mustLoadStart(unit, id))
	default:
		usage()
	}
}

func usage() {
	sys.Exit(2, "usage: hearth-native supervise ROLE FOLDER NAME [ID]")
}

// unitPath locates a unit's files.
type unitPath struct {
	folder, name string
}

func (unit unitPath) file(suffix string) string {
	return unit.folder + "/" + unit.name + "." + suffix
}

func timeUntil(dueMs int64) time.Duration {
	return time.Duration(dueMs-sys.UptimeMs()) * time.Millisecond
}
