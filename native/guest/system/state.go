package system

import (
	"fmt"
	"os"
)

// StateFolder holds what hearth's processes in a guest have done during this boot.
const StateFolder = "/run/hearth/state"

// The files that hold an exit status, once there is one.
const (
	UserDataStatusFile   = StateFolder + "/user-data"
	EntrypointStatusFile = StateFolder + "/entrypoint"
)

// MakeStateFolder is safe to repeat.
func MakeStateFolder() {
	os.MkdirAll(StateFolder, 0o755)
}

func writeState(file string, data []byte) {
	MakeStateFolder()
	replaceAtomically(file, data, 0o644)
}

// WriteStatus records an exit status for the agent to report.
func WriteStatus(file string, status int) {
	writeState(file, fmt.Appendln(nil, status))
}

// UserDataRecord is the file that keeps the user data's exit status across boots. It is empty while that runs.
func UserDataRecord(settings Settings) string {
	return "/var/lib/hearth/user-data/" + settings.Line("instance-id")
}
