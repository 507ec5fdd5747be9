package agent

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"strconv"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

// statuses sends the exit statuses of the user data and the entrypoint, and again whenever there may be a new one.
func (a *agent) statuses(stream *wire.Stream) error {
	if a.mode == InCloudImage {
		a.followsCloudInit.Do(func() { go followCloudInit() })
	}
	system.MakeStateFolder()
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		return err
	}
	changes := os.NewFile(uintptr(fd), "inotify")
	defer changes.Close()
	if _, err := syscall.InotifyAddWatch(fd, system.StateFolder, syscall.IN_MOVED_TO); err != nil {
		return err
	}
	go func() {
		<-stream.Done()
		changes.Close()
	}()
	files := map[string]string{"userData": system.UserDataStatusFile, "entrypoint": system.EntrypointStatusFile}
	for events := make([]byte, 4096); err == nil; _, err = changes.Read(events) {
		known := map[string]int{}
		for name, file := range files {
			if status, err := strconv.Atoi(system.ReadLine(file)); err == nil {
				known[name] = status
			}
		}
		stream.SendJSON(known)
	}
	return nil
}

// followCloudInit records 1 if cloud-init has errors at the instance's first boot, and else 0. Later boots run no scripts.
func followCloudInit() {
	settings, err := readSeedSettings()
	if err != nil {
		return
	}
	record := system.UserDataRecord(settings)
	status, err := strconv.Atoi(system.ReadLine(record))
	if err != nil {
		var result struct{ V1 struct{ Errors []any } }
		for json.Unmarshal(sys.ReadFile("/run/cloud-init/result.json"), &result) != nil {
			time.Sleep(time.Second)
		}
		status = min(len(result.V1.Errors), 1)
		os.MkdirAll(path.Dir(record), 0o755)
		os.WriteFile(record, fmt.Appendln(nil, status), 0o644)
	}
	system.WriteStatus(system.UserDataStatusFile, status)
}
