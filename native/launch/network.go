package launch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"hearth/native/sys"
)

// networkSettings describe a run's private network. links.ip and filter.nft, in the run's folder, set it up.
type networkSettings struct {
	// Ip and Nft are the paths of those programs.
	Ip, Nft string
	Tap     string
	// TapFd is the descriptor as which the VMM gets the tap. With 0 it opens the tap by name.
	TapFd int
	// Plug holds ip's arguments, less this pid, for making a link into the namespace from PlugIn or the host's.
	Plug   []string
	PlugIn string
	// Announce is a frame to send on the link AnnounceOn, once that is up.
	Announce   []byte
	AnnounceOn string
	Helper     helperSettings
}

// makeNetwork moves the calling thread into a new namespace, and returns the pipe that keeps the helper running.
func makeNetwork(network *networkSettings, user uint32, copiedToStderr int) int {
	helper := startHelper(network.Helper, copiedToStderr)
	plugIn := -1
	if network.Plug != nil {
		var err error
		if network.PlugIn == "" {
			network.PlugIn = "/proc/self/ns/net"
		}
		plugIn, err = sys.Open(network.PlugIn, syscall.O_RDONLY, 0)
		must(err, "the Network is not set up on this host")
	}
	must(syscall.Unshare(syscall.CLONE_NEWNET), "can't make a network namespace")
	must(sys.Put("/proc/sys/net/ipv4/ip_forward", "1"), "can't turn routing on")
	// The host's kernel may have no IPv6.
	sys.Put("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1")
	if plugIn >= 0 {
		plug(network, plugIn)
	}
	// The filter names its links only as text, so it loads while they are made. Both mostly wait for the kernel.
	filterLoaded := begin(network.Nft, "-f", "filter.nft")
	makeTap(network, user)
	must(begin(network.Ip, "-batch", "links.ip")(), "the guest's links could not be set up")
	helper.begin()
	must(filterLoaded(), "the guest's filter could not be loaded")
	helper.awaitReady()
	if network.Announce != nil {
		announce(network.Announce, network.AnnounceOn)
	}
	return helper.alive
}

// begin starts a program in the calling thread's namespaces. The function that it returns waits for the outcome.
func begin(argv ...string) func() error {
	attributes := &syscall.ProcAttr{Env: os.Environ(), Files: sys.Files(syscall.Stdin, syscall.Stderr, syscall.Stderr)}
	pid, err := syscall.ForkExec(argv[0], argv, attributes)
	return func() error {
		if err != nil {
			return fmt.Errorf("can't run %s: %w", argv[0], err)
		}
		if sys.Wait(pid) != 0 {
			return errors.New(argv[0] + " failed")
		}
		return nil
	}
}

func plug(network *networkSettings, from int) {
	argv := append(append([]string{network.Ip}, network.Plug...), strconv.Itoa(os.Getpid()))
	must(sys.OnOwnThread(func() error {
		if err := sys.JoinNetwork(from); err != nil {
			return fmt.Errorf("it is not set up on this host: %w", err)
		}
		return begin(argv...)()
	}), "the guest could not be joined to its Network")
	// Or else what only crosses the namespace's bridge would meet the rules for its way out.
	const bridgeFilter = "/proc/sys/net/bridge/bridge-nf-call-iptables"
	if sys.Exists(bridgeFilter) {
		must(sys.Put(bridgeFilter, "0"), "can't set the bridge up")
	}
}

func makeTap(network *networkSettings, user uint32) {
	tap := mustOpen("/dev/net/tun", syscall.O_RDWR)
	defer syscall.Close(tap)
	flags := binary.NativeEndian.AppendUint16(nil, syscall.IFF_TAP|syscall.IFF_NO_PI|syscall.IFF_VNET_HDR)
	_, err := sys.InterfaceIoctl(tap, syscall.TUNSETIFF, network.Tap, flags)
	must(err, "can't make a tap")
	if network.TapFd != 0 {
		must(syscall.Dup3(tap, network.TapFd, 0), "can't hand the tap over")
		return
	}
	for request, value := range map[uintptr]uintptr{syscall.TUNSETOWNER: uintptr(user), syscall.TUNSETPERSIST: 1} {
		_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(tap), request, value)
		must(sys.AsError(errno), "can't keep the tap")
	}
}

// announce ignores failures, since without it the bridges still learn, only later.
func announce(frame []byte, link string) {
	raw, err := syscall.Socket(syscall.AF_PACKET, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	if index, err := sys.InterfaceIoctl(raw, syscall.SIOCGIFINDEX, link, nil); err == nil {
		syscall.Sendto(raw, frame, 0, &syscall.SockaddrLinklayer{Ifindex: int(binary.NativeEndian.Uint32(index))})
	}
}
