package agent

import (
	"strings"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

const (
	sshPort = 22
	// How long the root's own init gets for each of the waits here.
	initWait = 2 * time.Minute
	// sshdCheckPeriod is long, since each check walks the kernel's table of sockets.
	sshdCheckPeriod = 250 * time.Millisecond
)

// serveSSH takes port 22, unless the root's own sshd does. It calls letBootGoOn as soon as the root's init may start.
func (a *agent) serveSSH(letBootGoOn func()) {
	expectsSshd := a.mode != UnderKitInit && system.StartsOwnSshd()
	mustWait := expectsSshd || a.mode == UnderSystemd
	if mustWait {
		letBootGoOn()
	}
	if a.mode == UnderSystemd {
		system.AwaitSystemd()
		// These start anyway. Until they have, a login is refused or gets no session.
		<-startUnits("systemd-user-sessions.service", "systemd-logind.service")
	}
	if !expectsSshd || !a.awaitOwnSshd() {
		a.holdsSSHPort = a.listenForDropbear()
	}
	close(a.sshListens)
	system.Say("ready")
	if !mustWait {
		letBootGoOn()
	}
}

// startUnits returns a channel that is closed when systemd is done with that, or after initWait.
func startUnits(units ...string) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if child, err := system.SpawnQuietly(append([]string{"systemctl", "start"}, units...)...); err == nil {
			select {
			case <-child.Done:
			case <-time.After(initWait):
			}
		}
	}()
	return done
}

// awaitOwnSshd reports false if the root's init has had its time, and port 22 still has no listener.
func (a *agent) awaitOwnSshd() bool {
	var booted <-chan struct{}
	if a.mode == UnderSystemd {
		booted = startUnits("multi-user.target")
	}
	timeout := time.After(initWait)
	for !isSSHPortTaken() {
		select {
		case <-time.After(sshdCheckPeriod):
			continue
		case <-booted:
		case <-timeout:
		}
		return isSSHPortTaken()
	}
	return true
}

func isSSHPortTaken() bool {
	const port, listening = ":0016", "0A"
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		for line := range strings.Lines(string(sys.ReadFile(table))) {
			if words := strings.Fields(line); len(words) > 3 && strings.HasSuffix(words[1], port) && words[3] == listening {
				return true
			}
		}
	}
	return false
}

// dropbear's own listener drops a sixth login under way from one address, and every connection comes from the
// gateway's. So the agent listens, and starts a dropbear for each.
func (a *agent) listenForDropbear() bool {
	listener, err := sys.Listen(syscall.AF_INET6, &syscall.SockaddrInet6{Port: sshPort})
	if err != nil {
		system.Say("SSH can't listen on port 22: " + err.Error())
		return false
	}
	argv := system.OnKitLibraries("dropbear", "-i", "-s", "-m", "-z", "-W", "1048576", "-r", system.SettingsFolder+"/host-key")
	null := sys.Null()
	go sys.AcceptAll(listener, 0, func(fd int, _ *syscall.RawSockaddrAny) {
		defer syscall.Close(fd)
		a.freezer.whileThawed(func() {
			system.LendCopyTools()
			system.Spawn(argv[0], argv, &syscall.ProcAttr{Dir: "/", Files: sys.Files(fd, fd, null), Sys: &syscall.SysProcAttr{Setsid: true}})
		})
	})
	return true
}

// ready answers once SSH listens, and says whether the listener is the agent's own.
func (a *agent) ready(stream *wire.Stream) error {
	if a.mode == InCloudImage {
		return sendDone(stream)
	}
	select {
	case <-a.sshListens:
	case <-stream.Done():
		return nil
	}
	if !a.holdsSSHPort {
		return sendDone(stream)
	}
	return stream.Send(wire.Message, []byte(`{"servesSsh":true}`))
}

// reloadOwnSshd has the root's own sshd read its host key again. It may have none running, if a socket starts it.
func reloadOwnSshd() {
	for _, pid := range sys.Numbers(strings.Fields(string(sys.ReadFile("/run/sshd.pid")))) {
		if pid > 1 {
			syscall.Kill(pid, syscall.SIGHUP)
		}
	}
}
