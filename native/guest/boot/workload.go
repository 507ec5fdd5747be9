package boot

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

// refusalFile exists if the boot could not give the workload its user or its mounts.
const refusalFile = system.StateFolder + "/unprepared"

// cutShortStatus stands for user data whose boot ended before it did.
const cutShortStatus = 255

// refuseWorkload keeps a job from writing to the root what was meant for a Volume or a shared folder.
func refuseWorkload() {
	system.WriteStatus(refusalFile, cantExecuteStatus)
}

// workload is what the VM's owner asked it to run: user data, and then an entrypoint.
type workload struct {
	settings system.Settings
	image    system.Settings
	root     system.Account
	// userDataEnded is closed once the user data's status is recorded.
	userDataEnded chan struct{}

	// mutex guards the rest.
	mutex      sync.Mutex
	isStopping bool
	entrypoint *system.Child
	// entrypointReported is closed once the entrypoint's status is on the console.
	entrypointReported chan struct{}
}

func newWorkload(settings system.Settings, root system.Account) *workload {
	return &workload{settings: settings, image: system.ImageConfig(), root: root, userDataEnded: make(chan struct{}), entrypointReported: make(chan struct{})}
}

func (w *workload) run() {
	if w.settings.Has("user-data") {
		w.runUserData()
	}
	if w.settings.Has("command") {
		w.runEntrypoint()
	}
}

// ownInit returns nil if the kit is to stay as init. An entrypoint runs in place of the root's init, as in a
// container, unless it is that init.
func (w *workload) ownInit() *ownInit {
	if w.settings.Has("command") {
		argv := w.entrypointWords()
		inits := []string{"/sbin/init", "/usr/sbin/init", "/lib/systemd/systemd", "/usr/lib/systemd/systemd"}
		if len(argv) > 0 && slices.Contains(inits, argv[0]) && system.IsExecutable(argv[0]) {
			return &ownInit{argv, w.entrypointEnvironment(w.root)}
		}
		return nil
	}
	// Alpine's and BusyBox's images have an init, but none of the scripts that it would run.
	hasNothingToRun := system.IsImage() && system.IsSameFile("/sbin/init", "/bin/busybox") &&
		!system.IsExecutable("/sbin/openrc") && !system.IsExecutable("/etc/init.d/rcS")
	if !system.IsExecutable("/sbin/init") || hasNothingToRun {
		return nil
	}
	return &ownInit{[]string{"/sbin/init"}, system.MergeEnvironments(os.Environ(), []string{"PATH=" + system.DefaultPath})}
}

// awaitUserData gives a script whose last step is poweroff the moment that it needs to exit with its own status.
func (w *workload) awaitUserData() {
	if w.settings.Has("user-data") {
		waitFor(w.userDataEnded, 2*time.Second)
	}
}

func (w *workload) runUserData() {
	defer close(w.userDataEnded)
	if status := w.runUserDataOnce(); !isShuttingDown.Load() {
		system.WriteStatus(system.UserDataStatusFile, status)
	}
}

// runUserDataOnce runs it at most once for each instance id, and returns its status at every boot.
func (w *workload) runUserDataOnce() int {
	record := system.UserDataRecord(w.settings)
	if status, err := strconv.Atoi(system.ReadLine(record)); err == nil {
		return status
	}
	if sys.Exists(record) {
		system.Say("user data was cut short on an earlier boot; to run it again, remove " + record + " and reboot")
		return cutShortStatus
	}
	notRun := func(why string) int {
		system.Say("user data was not run: " + why)
		return cantExecuteStatus
	}
	afterMark, isScript := strings.CutPrefix(w.settings.Line("user-data"), "#!")
	if !isScript {
		return notRun("this image has no cloud-init, so it must be a script that starts with #!")
	}
	if interpreter := append(strings.Fields(afterMark), "")[0]; !system.IsExecutable(interpreter) {
		return notRun("this image has no " + interpreter + " to interpret it")
	}
	if sys.Exists(refusalFile) {
		return notRun("its user or a mount is missing")
	}

	// The record is on the disk first, since half a script may not be safe to repeat.
	os.MkdirAll(path.Dir(record), 0o755)
	if os.WriteFile(record, nil, 0o644) != nil {
		return notRun(record + " can't be written")
	}
	syscall.Sync()
	system.Say("running user data")
	status := w.runScript(system.SettingsFolder + "/user-data")
	if !isShuttingDown.Load() {
		os.WriteFile(record, fmt.Appendln(nil, status), 0o644)
		syscall.Sync()
		system.Say(fmt.Sprint("user data exited with status ", status))
	}
	return status
}

func (w *workload) runScript(script string) int {
	null := sys.Null()
	defer syscall.Close(null)
	console, _ := system.OpenConsole()
	defer syscall.Close(console)
	attributes := &syscall.ProcAttr{Dir: "/", Env: loginEnvironment(w.root), Files: sys.Files(null, console, console)}
	child, err := system.Spawn(script, []string{script}, attributes)
	if err != nil {
		system.Say("user data can't be run: " + err.Error())
		return cantExecuteStatus
	}
	return child.ExitCode()
}
