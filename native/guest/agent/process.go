package agent

import (
	"encoding/json"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

// killGrace is the time between SIGTERM and SIGKILL.
const killGrace = 2 * time.Second

// process is a command that the agent started. It belongs to the guest, and not to any stream.
type process struct {
	// id tells it from every other, whatever its pid.
	id        string
	request   startRequest
	startedAt time.Time
	child     *system.Child
	streams   *standardStreams
	// cgroup is the folder of one that holds it and its descendants. It is empty where the kernel can't do that.
	cgroup string
	output *backlog
	// feeding is held while input is written, which keeps a lost stream's last packet ahead of the next stream's first.
	feeding sync.Mutex
	// inputBytes counts what it was given, so that a client which rejoins knows where to go on. counting guards it.
	inputBytes int64
	counting   sync.Mutex
	timedOut   atomic.Bool
	killing    sync.Once
	// killed is closed once the process and its descendants have been ended by force.
	killed chan struct{}
	// finished is closed once it has exited, and its output is complete.
	finished chan struct{}
}

func (p *process) spawn(wanted command) error {
	attributes := &syscall.ProcAttr{
		Dir:   wanted.Cwd,
		Env:   wanted.Env,
		Files: sys.Files(p.streams.childEnds...),
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: p.streams.isTerminal(), Credential: wanted.account.Credential()},
	}
	if su := sessionOpener(p.request, wanted.account); su != nil {
		// A pipe keeps the command's words and variables out of process lists.
		reading, writing, err := sys.Pipe()
		if err != nil {
			return err
		}
		defer syscall.Close(reading)
		go func() {
			pipe := os.NewFile(uintptr(writing), "session")
			defer pipe.Close()
			json.NewEncoder(pipe).Encode(wanted)
		}()
		attributes.Files = append(attributes.Files, uintptr(reading))
		attributes.Env = nil
		attributes.Sys.Credential = nil
		return p.spawnInCgroup(su[0], su, attributes)
	}
	err := p.spawnInCgroup(wanted.Program, wanted.Argv, attributes)
	if err != nil && len(p.request.Argv) > 0 {
		viaShell := wanted.throughShell()
		err = p.spawnInCgroup(viaShell.Program, viaShell.Argv, attributes)
	}
	return err
}

// Linux before 5.7 can't start a process in a cgroup, so a failure is tried again without.
func (p *process) spawnInCgroup(program string, argv []string, attributes *syscall.ProcAttr) (err error) {
	if cgroup, openErr := sys.Open(p.cgroup, syscall.O_RDONLY|syscall.O_DIRECTORY, 0); openErr == nil {
		defer syscall.Close(cgroup)
		attributes.Sys.UseCgroupFD = true
		attributes.Sys.CgroupFD = cgroup
		if p.child, err = system.Spawn(program, argv, attributes); err == nil {
			return nil
		}
	}
	attributes.Sys.UseCgroupFD = false
	p.child, err = system.Spawn(program, argv, attributes)
	return err
}

// run returns once the process has finished. As with sshd, that is when it has exited and its pipes have closed,
// which a child in the background can put off. With a terminal, only its own exit counts.
func (p *process) run() {
	if p.request.TimeoutMs > 0 {
		defer time.AfterFunc(time.Duration(p.request.TimeoutMs)*time.Millisecond, func() {
			p.timedOut.Store(true)
			p.terminate()
		}).Stop()
	}
	var reading sync.WaitGroup
	outputs := map[wire.Kind]*os.File{wire.Data: p.streams.stdout, wire.Stderr: p.streams.stderr}
	for kind, file := range outputs {
		if file != nil {
			reading.Add(1)
			go func() {
				defer reading.Done()
				p.collect(kind, file)
			}()
		}
	}
	allRead := make(chan struct{})
	go func() {
		reading.Wait()
		close(allRead)
	}()
	<-p.child.Done
	p.output.makeRoomForEnd()
	if !p.streams.isTerminal() {
		select {
		case <-allRead:
		case <-p.killed:
		}
	}
	for _, file := range outputs {
		file.SetReadDeadline(time.Unix(1, 0))
	}
	<-allRead
	p.streams.close()
	if p.timedOut.Load() {
		<-p.killed
	}
	close(p.finished)
	p.output.complete()
}

var readBuffers = sync.Pool{New: func() any { return new([wire.MaxPayloadBytes]byte) }}

// collect reads until the end or the file's deadline, and then takes what is still buffered.
func (p *process) collect(kind wire.Kind, file *os.File) {
	const mostBufferedChunks = 64
	buffer := readBuffers.Get().(*[wire.MaxPayloadBytes]byte)
	defer readBuffers.Put(buffer)
	for {
		count, err := file.Read(buffer[:])
		if os.IsTimeout(err) {
			break
		}
		if err != nil {
			return
		}
		p.output.add(kind, buffer[:count])
	}
	for range mostBufferedChunks {
		count := 0
		sys.Control(file, func(fd int) (err error) {
			count, err = syscall.Read(fd, buffer[:])
			return err
		})
		if count <= 0 {
			return
		}
		p.output.add(kind, buffer[:count])
	}
}

// feed takes nothing more from a stream that was lost, since its client will send that again.
func (p *process) feed(stream *wire.Stream, packet wire.Packet) {
	p.feeding.Lock()
	defer p.feeding.Unlock()
	p.counting.Lock()
	isLost := stream.Err() == wire.ErrLost
	if !isLost {
		p.inputBytes += int64(len(packet.Payload))
	}
	p.counting.Unlock()
	switch {
	case isLost:
	case packet.Kind == wire.Data:
		// Input that the process will not read is dropped, as with a closed pipe.
		p.streams.input.Write(packet.Payload)
	case packet.Kind == wire.End && !p.streams.isTerminal():
		p.streams.input.Close()
	}
}

func (p *process) countInput() int64 {
	p.counting.Lock()
	defer p.counting.Unlock()
	return p.inputBytes
}

func (p *process) hasExited() bool {
	return isClosed(p.child.Done)
}

func isClosed(channel chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// terminate ends the process and all its descendants, and returns when they have gone.
func (p *process) terminate() {
	p.killing.Do(func() {
		defer close(p.killed)
		family := p.family(nil)
		signalAll(family, syscall.SIGTERM)
		// Interactive shells ignore SIGTERM, and a stopped process acts on neither signal.
		if p.streams.isTerminal() {
			signalAll(family, syscall.SIGHUP)
		}
		signalAll(family, syscall.SIGCONT)
		began := time.Now()
		for wait := 5 * time.Millisecond; len(family) > 0 && time.Since(began) < 5*killGrace; wait = min(2*wait, 200*time.Millisecond) {
			time.Sleep(wait)
			if family = p.family(family); time.Since(began) > killGrace {
				signalAll(family, syscall.SIGKILL)
			}
		}
	})
}

func signalAll(family map[int]int64, signal syscall.Signal) {
	for pid := range family {
		syscall.Kill(pid, signal)
	}
}

// family maps the pids of the process and its living descendants to their start times. It goes by parents and sessions
// as well as by the cgroup, since logind moves a session out of that. known is the previous result.
func (p *process) family(known map[int]int64) map[int]int64 {
	var inCgroup []int
	if p.cgroup != "" {
		inCgroup = membersOf(p.cgroup)
	}
	all := sys.AllProcesses()
	// A session's id can't be given to a new process while the session has members.
	_, leaderExists := all[p.child.Pid]
	pidWasReused := leaderExists && p.hasExited()
	family := map[int]int64{}
	for grew := true; grew; {
		grew = false
		for pid, stat := range all {
			_, isListed := family[pid]
			_, hasParentListed := family[stat.Parent]
			ticks, wasListed := known[pid]
			isInSession := stat.Session == p.child.Pid && !pidWasReused
			if !isListed && !stat.IsDead && (hasParentListed || isInSession || wasListed && ticks == stat.StartTicks || slices.Contains(inCgroup, pid)) {
				family[pid] = stat.StartTicks
				grew = true
			}
		}
	}
	return family
}
