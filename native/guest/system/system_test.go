package system

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func cpioEntry(name, data string) string {
	padded := func(text string) string { return text + strings.Repeat("\x00", -len(text)&3) }
	zeros := strings.Repeat("0", 8)
	header := fmt.Sprintf("070701%s%08x%s%08x%s", strings.Repeat(zeros, 6), len(data), strings.Repeat(zeros, 4), len(name)+1, zeros)
	return padded(header+name+"\x00") + padded(data)
}

var archive = cpioEntry("version", "1\n") + cpioEntry("args", "a b\x00\x00") + cpioEntry("TRAILER!!!", "")

func TestSettingsAreReadWholeOrNotAtAll(t *testing.T) {
	settings, err := ReadSettings(strings.NewReader(archive))
	if err != nil || fmt.Sprintf("%q", settings.Words("args")) != `["a b" ""]` {
		t.Fatal(settings, err)
	}
	for cut := range len(archive) {
		if _, err := ReadSettings(strings.NewReader(archive[:cut])); err == nil {
			t.Fatalf("an archive that was cut at %d was accepted", cut)
		}
	}
}

func FuzzReadSettings(f *testing.F) {
	f.Add([]byte(archive))
	f.Fuzz(func(t *testing.T, input []byte) {
		if settings, err := ReadSettings(bytes.NewReader(input)); err == nil && settings.Line("version") != settingsVersion {
			t.Fatal("another version was accepted")
		}
	})
}

func TestOnlyManagedLinesAreReplaced(t *testing.T) {
	after, keepsOthers := withManagedLines([]byte("old"+managedMark+"\nmine"), []string{"new", ""})
	if string(after) != "new"+managedMark+"\nmine\n" || !keepsOthers {
		t.Fatalf("got %q", after)
	}
}
