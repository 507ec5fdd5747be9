package agent

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hearth/native/guest/wire"
)

// Finished processes are kept until a client has seen their end, within these limits.
const (
	maxFinished      = 128
	maxFinishedBytes = 4 << 20
)

// processTable holds the processes that can be listed and joined, oldest first.
type processTable struct {
	cgroups *cgroupTree
	freezer *freezer
	// idPrefix tells this agent's processes from those of one before a reboot.
	idPrefix string
	started  atomic.Int64

	mutex     sync.Mutex
	processes []*process
	// spentCgroups are those of finished processes. One goes when the last descendant in it has.
	spentCgroups []string
}

func newProcessTable(cgroups *cgroupTree, freezer *freezer) *processTable {
	return &processTable{cgroups: cgroups, freezer: freezer, idPrefix: strconv.FormatInt(time.Now().UnixNano(), 36) + "-"}
}

// start also returns a reader that has all of the output, unless the process is detached and not followed.
func (t *processTable) start(request startRequest, stream *wire.Stream) (*process, *backlogReader, error) {
	p := &process{
		id:       t.idPrefix + strconv.FormatInt(t.started.Add(1), 10),
		request:  request,
		output:   newBacklog(),
		killed:   make(chan struct{}),
		finished: make(chan struct{}),
	}
	var err error
	t.freezer.whileThawed(func() {
		// A request that waited through a snapshot is meant for the source, and its forks have lost the stream.
		if err = stream.Err(); err == nil {
			err = t.launch(p)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	var reader *backlogReader
	if !request.Detach || request.Follow {
		reader = p.output.newReader(0)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.processes = append(t.processes, p)
	go func() {
		p.run()
		if request.Detach {
			t.retire(p)
		}
	}()
	return p, reader, nil
}

func (t *processTable) launch(p *process) error {
	wanted, err := resolveCommand(p.request)
	if err != nil {
		return err
	}
	if p.request.Tty != nil {
		p.streams, err = openTerminal(wanted.account.UID, *p.request.Tty)
	} else {
		p.streams, err = openPipes(wanted.account.UID)
	}
	if err != nil {
		return fmt.Errorf("its streams can't be opened: %w", err)
	}
	defer p.streams.closeChildEnds()
	if cgroup, err := t.cgroups.create(p.id); err == nil {
		p.cgroup = cgroup
	}
	p.startedAt = time.Now()
	if err := p.spawn(wanted); err != nil {
		p.streams.close()
		syscall.Rmdir(p.cgroup)
		return fmt.Errorf("%s can't be started in %s: %w", wanted.Program, wanted.Cwd, err)
	}
	return nil
}

// find takes an id, or else a pid. Of two processes that have had one pid it returns the later.
func (t *processTable) find(id string, pid int) (*process, error) {
	for _, p := range slices.Backward(t.all()) {
		if p.id == id || id == "" && p.child.Pid == pid {
			return p, nil
		}
	}
	return nil, withErrno(syscall.ESRCH, "the guest's agent knows no process %d", pid)
}

func (t *processTable) all() []*process {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Clone(t.processes)
}

// forget drops a process once it has finished.
func (t *processTable) forget(p *process) {
	t.retire(p)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.processes = slices.DeleteFunc(t.processes, func(each *process) bool { return each == p })
}

// retire waits for a process to finish, and then frees what it and earlier ones no longer need.
func (t *processTable) retire(p *process) {
	<-p.finished
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if p.cgroup != "" && !slices.Contains(t.spentCgroups, p.cgroup) {
		t.spentCgroups = append(t.spentCgroups, p.cgroup)
	}
	t.spentCgroups = slices.DeleteFunc(t.spentCgroups, func(folder string) bool { return syscall.Rmdir(folder) != syscall.EBUSY })
	var count, bytes int64
	for index, each := range slices.Backward(slices.Clone(t.processes)) {
		if !isClosed(each.finished) {
			continue
		}
		count++
		if bytes += each.output.heldBytes(); count > maxFinished || bytes > maxFinishedBytes {
			t.processes = slices.Delete(t.processes, index, index+1)
		}
	}
}
