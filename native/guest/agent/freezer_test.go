package agent

import (
	"slices"
	"testing"
)

func TestOnlyWritableDisksAreFrozen(t *testing.T) {
	mounts := `/dev/vda / ext4 rw,relatime 0 0
proc /proc proc rw 0 0
/dev/vdb /seed iso9660 ro 0 0
/dev/vdc /my\040data ext4 rw 0 0
/dev/loop0 /inner ext4 rw 0 0
`
	if got := diskMounts(mounts); !slices.Equal(got, []string{"/", "/my data", "/inner"}) {
		t.Fatalf("got %q", got)
	}
}
