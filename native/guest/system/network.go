package system

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"hearth/native/sys"
)

const link = "eth0"

// configurer makes ioctls on a socket, and remembers the first failure.
type configurer struct {
	socket int
	err    error
}

func configure(steps func(c *configurer)) error {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	c := &configurer{socket: socket}
	steps(c)
	return c.err
}

func (c *configurer) set(request uintptr, name string, data []byte) {
	if c.err == nil {
		_, c.err = sys.InterfaceIoctl(c.socket, request, name, data)
	}
}

// address is a struct sockaddr_in.
func (c *configurer) address(text string) []byte {
	address, err := sys.ParseIPv4(text)
	c.err = errors.Join(c.err, err)
	return append(binary.NativeEndian.AppendUint16(nil, syscall.AF_INET), 0, 0, address[0], address[1], address[2], address[3])
}

func (c *configurer) setAddress(name string, settings Settings) {
	c.set(syscall.SIOCSIFADDR, name, c.address(settings.Line("address")))
	c.set(syscall.SIOCSIFNETMASK, name, c.address(settings.Line("netmask")))
}

func (c *configurer) bringUp(name string) {
	c.set(syscall.SIOCSIFFLAGS, name, binary.NativeEndian.AppendUint16(nil, syscall.IFF_UP|syscall.IFF_MULTICAST))
}

func (c *configurer) addDefaultRoute(gateway string) {
	// This is a struct rtentry.
	var route struct {
		_                             uint64
		destination, gateway, netmask [16]byte
		flags                         uint16
		_                             [62]byte
	}
	copy(route.destination[:], c.address("0.0.0.0"))
	copy(route.netmask[:], c.address("0.0.0.0"))
	copy(route.gateway[:], c.address(gateway))
	route.flags = syscall.RTF_UP | syscall.RTF_GATEWAY
	if c.err == nil {
		c.err = sys.Ioctl(c.socket, syscall.SIOCADDRT, unsafe.Pointer(&route))
	}
}

// ApplyNetwork gives the link its address. With the setting "dhcp", the caller must also start a DHCP client.
func ApplyNetwork(settings Settings) error {
	// With IPv6 on, the link would announce itself and ask for routers.
	sys.Put("/proc/sys/net/ipv6/conf/"+link+"/disable_ipv6", "1")
	return configure(func(c *configurer) {
		c.bringUp("lo")
		if settings.Has("dhcp") {
			// The host reaches the guest by this second address, whatever the LAN does.
			c.bringUp(link)
			c.setAddress(link+":host", settings)
			return
		}
		mtu, _ := strconv.Atoi(settings.Line("mtu"))
		c.setAddress(link, settings)
		c.set(syscall.SIOCSIFMTU, link, binary.NativeEndian.AppendUint32(nil, uint32(mtu)))
		c.bringUp(link)
		c.addDefaultRoute(settings.Line("gateway"))
	})
}

// ChangeNetwork gives a fork its own MAC address, and its own network if that differs from its source's.
func ChangeNetwork(before, settings Settings) error {
	mac, err := hex.DecodeString(strings.ReplaceAll(settings.Line("mac"), ":", ""))
	if err != nil {
		return err
	}
	differs := false
	for _, name := range []string{"address", "netmask", "gateway", "mtu"} {
		differs = differs || before.Line(name) != settings.Line(name)
	}
	err = configure(func(c *configurer) {
		c.set(syscall.SIOCSIFHWADDR, link, append(binary.NativeEndian.AppendUint16(nil, syscall.ARPHRD_ETHER), mac...))
		if differs {
			c.set(syscall.SIOCSIFADDR, link, c.address("0.0.0.0"))
		}
	})
	if err != nil || !differs {
		return err
	}
	return ApplyNetwork(settings)
}
