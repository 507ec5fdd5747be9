package system

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"path"
	"strings"
	"sync"
	"syscall"

	"hearth/native/sys"
)

// IsExecutable reports whether a path leads to a file that someone may execute.
func IsExecutable(file string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(file, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Mode&0o111 != 0
}

// IsSameFile follows links.
func IsSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// Environment is a list of NAME=value.
type Environment []string

// MergeEnvironments keeps the last value of each name.
func MergeEnvironments(lists ...[]string) Environment {
	var merged Environment
	positions := map[string]int{}
	for _, list := range lists {
		for _, variable := range list {
			name, _, _ := strings.Cut(variable, "=")
			if position, seen := positions[name]; seen {
				merged[position] = variable
			} else {
				positions[name] = len(merged)
				merged = append(merged, variable)
			}
		}
	}
	return merged
}

// Get returns "" for a variable that is not set.
func (e Environment) Get(name string) string {
	for _, variable := range e {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// FindProgram looks a name up on the PATH, as a process in the folder cwd would.
func (e Environment) FindProgram(name, cwd string) (string, bool) {
	inCwd := func(file string) string {
		if path.IsAbs(file) {
			return file
		}
		return cwd + "/" + file
	}
	if strings.Contains(name, "/") {
		return name, IsExecutable(inCwd(name))
	}
	for folder := range strings.SplitSeq(e.Get("PATH"), ":") {
		if file := cmp.Or(folder, ".") + "/" + name; IsExecutable(inCwd(file)) {
			return file, true
		}
	}
	return "", false
}

// Child is a process that Spawn started.
type Child struct {
	Pid int
	// Done is closed once Status is set.
	Done   chan struct{}
	Status syscall.WaitStatus
}

// ExitCode waits for the child. It is 128 plus the number of a signal that ended it, as in a shell.
func (c *Child) ExitCode() int {
	<-c.Done
	if c.Status.Signaled() {
		return 128 + int(c.Status.Signal())
	}
	return c.Status.ExitStatus()
}

var children struct {
	sync.Mutex
	byPid map[int]*Child
	// oomScore is nil unless AvoidOomKiller was called.
	oomScore *os.File
}

// ReapChildren must be called before Spawn. It also reaps the orphans that process 1 inherits.
func ReapChildren() {
	children.byPid = map[int]*Child{}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD)
	go func() {
		for range signals {
			for reapOne() {
			}
		}
	}()
}

func reapOne() bool {
	children.Lock()
	defer children.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
	if child := children.byPid[pid]; child != nil {
		delete(children.byPid, pid)
		child.Status = status
		close(child.Done)
	}
	return pid > 0
}

// AvoidOomKiller has the kernel kill almost any other process before this one. Its children get no such favour.
func AvoidOomKiller() {
	children.oomScore, _ = os.OpenFile("/proc/self/oom_score_adj", os.O_WRONLY, 0)
	children.oomScore.WriteString(sparedOomScore)
}

const sparedOomScore = "-900"

// Spawn starts a program.
func Spawn(program string, argv []string, attributes *syscall.ProcAttr) (*Child, error) {
	children.Lock()
	defer children.Unlock()
	if children.oomScore != nil {
		children.oomScore.WriteString("0")
		defer children.oomScore.WriteString(sparedOomScore)
	}
	pid, err := syscall.ForkExec(program, argv, attributes)
	if err != nil {
		return nil, err
	}
	child := &Child{Pid: pid, Done: make(chan struct{})}
	children.byPid[pid] = child
	return child, nil
}

// SpawnQuietly starts a program as root, with no input or output.
func SpawnQuietly(argv ...string) (*Child, error) {
	null := sys.Null()
	defer syscall.Close(null)
	return spawnAsRoot(argv, null, null)
}

// Run waits for a program that it runs as root. A failure has the end of what the program printed.
func Run(argv ...string) error {
	const mostQuoted = 300
	printed, output, err := sys.Pipe()
	if err != nil {
		return err
	}
	defer syscall.Close(printed)
	null := sys.Null()
	defer syscall.Close(null)
	child, err := spawnAsRoot(argv, null, output)
	syscall.Close(output)
	if err != nil {
		return fmt.Errorf("%s can't be run: %w", path.Base(argv[0]), err)
	}
	words := strings.TrimSpace(string(sys.ReadAll(printed)))
	if child.ExitCode() != 0 {
		return fmt.Errorf("%s failed: %s", path.Base(argv[0]), words[max(0, len(words)-mostQuoted):])
	}
	return nil
}

func spawnAsRoot(argv []string, input, output int) (*Child, error) {
	environment := Environment{"PATH=" + DefaultPath}
	program, found := environment.FindProgram(argv[0], "/")
	if !found {
		return nil, syscall.ENOENT
	}
	files := sys.Files(input, output, output)
	return Spawn(program, argv, &syscall.ProcAttr{Dir: "/", Env: environment, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
}
