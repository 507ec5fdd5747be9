package agent

// A file or folder travels as entries, depth first. Each is a message, and a file's is followed by its Data. End follows
// the last. upload.ts and download.ts in src/client/guest are the other end.

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"hearth/native/guest/wire"
)

type treeEntry struct {
	// Type is "folder", "file" or "link". "skipped" stands for what can't be copied, and Cause says why.
	// "hole" stands for Size zeros among a file's Data.
	Type string `json:"type"`
	// Depth is 0 for the top, whose name is not used.
	Depth int `json:"depth"`
	// Name and Target are bytes, since a name need not be UTF-8.
	Name   []byte `json:"name,omitempty"`
	Target []byte `json:"target,omitempty"`
	Mode   uint32 `json:"mode"`
	Size   int64  `json:"size,omitempty"`
	Cause  string `json:"cause,omitempty"`
}

// getTree follows a link at the top, and copies those below as links. At the top it reads a device or a pipe too.
func getTree(stream *wire.Stream, request fileRequest) error {
	info, err := os.Stat(request.Path)
	if err != nil {
		return err
	}
	if err := sendEntry(stream, request.Path, info, 0); err != nil {
		return err
	}
	return stream.Send(wire.End, nil)
}

func sendEntry(stream *wire.Stream, path string, info fs.FileInfo, depth int) error {
	entry := treeEntry{Depth: depth, Name: []byte(info.Name()), Mode: uint32(info.Mode().Perm())}
	skip := func(cause error) error {
		if depth == 0 {
			return cause
		}
		return stream.SendJSON(treeEntry{Type: "skipped", Cause: cause.Error()})
	}
	switch {
	case info.IsDir():
		children, err := os.ReadDir(path)
		if err != nil {
			return skip(err)
		}
		entry.Type = "folder"
		if err := stream.SendJSON(entry); err != nil {
			return err
		}
		return sendChildren(stream, path, children, depth+1)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		if err != nil {
			return skip(err)
		}
		entry.Type = "link"
		entry.Target = []byte(target)
		return stream.SendJSON(entry)
	case info.Mode().IsRegular() || depth == 0:
		file, err := openToSend(stream, path)
		if err != nil {
			return skip(err)
		}
		defer file.Close()
		entry.Type = "file"
		if err := stream.SendJSON(entry); err != nil {
			return err
		}
		if info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Blocks*512 < info.Size() && !isKernelFile(path) {
			return sendSparse(stream, file, info.Size())
		}
		return sendData(stream, file)
	default:
		return skip(errors.New(path + ": not a regular file"))
	}
}

func sendSparse(stream *wire.Stream, file *os.File, sizeBytes int64) error {
	const seekData, seekHole = 3, 4
	for offset := int64(0); offset < sizeBytes; {
		start, err := file.Seek(offset, seekData)
		if errors.Is(err, syscall.ENXIO) {
			return stream.SendJSON(treeEntry{Type: "hole", Size: sizeBytes - offset})
		}
		if err == nil && start > offset {
			err = stream.SendJSON(treeEntry{Type: "hole", Size: start - offset})
		}
		if err == nil {
			offset, err = file.Seek(start, seekHole)
		}
		if err == nil {
			err = sendData(stream, io.NewSectionReader(file, start, offset-start))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sendChildren(stream *wire.Stream, folder string, children []fs.DirEntry, depth int) error {
	for _, child := range children {
		info, err := child.Info()
		switch {
		case os.IsNotExist(err):
			// It has gone meanwhile.
			continue
		case err != nil:
			err = stream.SendJSON(treeEntry{Type: "skipped", Cause: err.Error()})
		default:
			err = sendEntry(stream, folder+"/"+child.Name(), info, depth)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// treeWriter puts entries under a destination, merging folders with those that exist.
type treeWriter struct {
	request fileRequest
	// folders are those above the next entry, outermost first.
	folders []openFolder
	// file is the one that Data goes to, or nil.
	file *wholeFile
}

type openFolder struct {
	path string
	// finalMode is set for a new folder that its owner may not write to. It gets that mode once it is full.
	finalMode *uint32
}

func putTree(stream *wire.Stream, request fileRequest) error {
	writer := &treeWriter{request: request}
	defer func() {
		if writer.file != nil {
			writer.file.discard()
		}
		writer.leaveFolders(0)
	}()
	for {
		packet, err := stream.Receive()
		if err == nil {
			err = writer.take(packet)
		}
		if err != nil {
			return err
		}
		if packet.Kind == wire.End {
			writer.leaveFolders(0)
			return sendDone(stream)
		}
	}
}

func (w *treeWriter) take(packet wire.Packet) error {
	if w.file != nil && packet.Kind == wire.Data {
		_, err := w.file.Write(packet.Payload)
		return err
	}
	if packet.Kind == wire.End {
		return w.finishFile()
	}
	var entry treeEntry
	if err := json.Unmarshal(packet.Payload, &entry); err != nil {
		return err
	}
	if w.file != nil && entry.Type == "hole" {
		return w.file.addHole(entry.Size)
	}
	if err := w.finishFile(); err != nil {
		return err
	}
	path, err := w.pathOf(entry)
	if err != nil {
		return err
	}
	return naming(path, w.create(path, entry))
}

func (w *treeWriter) finishFile() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file = nil
	defer file.discard()
	return file.commit()
}

func (w *treeWriter) pathOf(entry treeEntry) (string, error) {
	if entry.Depth == 0 {
		return w.topPath(entry)
	}
	name := string(entry.Name)
	if entry.Depth < 0 || entry.Depth > len(w.folders) || name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return "", errors.New("an entry is out of place")
	}
	w.leaveFolders(entry.Depth)
	return w.folders[entry.Depth-1].path + "/" + name, nil
}

// As with cp, a destination that is a folder receives the source under the source's own name. Unlike cp, this makes the
// folders that are missing, which for a file include a destination that ends in a slash.
func (w *treeWriter) topPath(entry treeEntry) (string, error) {
	path := w.request.Path
	info, err := os.Stat(path)
	if err == nil && info.IsDir() || entry.Type != "folder" && strings.HasSuffix(path, "/") {
		path = strings.TrimSuffix(path, "/") + "/" + w.request.Name
	}
	return path, os.MkdirAll(filepath.Dir(strings.TrimRight(path, "/")), 0o777)
}

func (w *treeWriter) create(path string, entry treeEntry) error {
	const ownerRights, umask = 0o700, 0o022
	switch entry.Type {
	case "folder":
		folder := openFolder{path: path}
		if err := syscall.Mkdir(path, entry.Mode&0o777|ownerRights); err == nil && entry.Mode&ownerRights != ownerRights {
			mode := entry.Mode & 0o777 &^ umask
			folder.finalMode = &mode
		} else if info, _ := os.Stat(path); err != nil && (info == nil || !info.IsDir()) {
			return err
		}
		w.folders = append(w.folders, folder)
		return nil
	case "link":
		if err := syscall.Unlink(path); err != nil && err != syscall.ENOENT {
			return err
		}
		return syscall.Symlink(string(entry.Target), path)
	default:
		file, err := createWhole(path, entry.Mode)
		if err == nil {
			w.file = file
		}
		return err
	}
}

func (w *treeWriter) leaveFolders(depth int) {
	for len(w.folders) > depth {
		last := w.folders[len(w.folders)-1]
		if last.finalMode != nil {
			syscall.Chmod(last.path, *last.finalMode)
		}
		w.folders = w.folders[:len(w.folders)-1]
	}
}
