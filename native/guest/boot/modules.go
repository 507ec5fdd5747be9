package boot

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

// moduleLoader loads the modules that src/guest/kit/modules.ts put in the initramfs.
type moduleLoader struct {
	folder string
	// needs has a key for each file that is yet to be loaded. Its values are in the reverse order of loading.
	needs map[string][]string
}

func newModuleLoader() moduleLoader {
	loader := moduleLoader{"/lib/modules/" + system.ReadLine("/proc/sys/kernel/osrelease"), map[string][]string{}}
	for line := range strings.Lines(string(sys.ReadFile(loader.folder + "/modules.dep"))) {
		file, needed, _ := strings.Cut(line, ":")
		loader.needs[file] = strings.Fields(needed)
	}
	return loader
}

// load skips a module that has no file, since that is built into the kernel.
func (l moduleLoader) load(names ...string) error {
	for _, name := range names {
		for _, file := range slices.Backward(append([]string{name + ".ko"}, l.needs[name+".ko"]...)) {
			if _, isPending := l.needs[file]; !isPending {
				continue
			}
			delete(l.needs, file)
			if err := insertModule(l.folder + "/" + file); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return nil
}

func insertModule(path string) error {
	fd, err := sys.Open(path, syscall.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	var noParameters byte
	_, _, errno := syscall.Syscall(sys.SysFinitModule, uintptr(fd), uintptr(unsafe.Pointer(&noParameters)), 0)
	return sys.AsError(errno)
}
