# Becomes one process of a tenant control plane, in the same pid: unprivileged, in its cluster's network
# namespace, and with a /tmp of its own that holds the only folders of the home that it can reach.
#
#   perl sandbox.pl [SETTING=VALUE]... -- PROGRAM [ARGUMENT]...
#
#   namespace=FILE    the network namespace
#   user=UID          runs the program as this uid and gid
#   show=NAME:FOLDER  makes FOLDER appear as /tmp/NAME; may repeat. The program starts in /tmp/data.
#   dns=ADDRESS       its name server
#   outer=NAME        keeps slirp4netns on this tap; it and outer-cidr, outer-gid and forward are as in vmm.pl
#   slirp4netns=, setpriv=   where those programs are
use strict;
our (%one, %many);
BEGIN { require './launch.pl' }

use constant { MS_NOSUID_NODEV => 6, MS_BIND => 0x1000, SYS_MKNOD => 133, S_IFCHR => 0020000, TUN_DEVICE => 10 << 8 | 200 };

sub mount {
    my ($source, $target, $type, $flags, $options) = @_;
    syscall(SYS_MOUNT, $source, $target, $type, $flags, $options) == 0 or fail "can't mount $target: $!";
}

# The folders are opened first, since they may lie under what is about to be covered.
sub make_tmp {
    my %shown = map { split /:/, $_, 2 } @{ $many{show} };
    for (values %shown) {
        open my $folder, '<', $_ or fail "can't open $_: $!";
        $_ = $folder;
    }
    mount 'tmpfs', '/tmp', 'tmpfs', MS_NOSUID_NODEV, 'size=16m,mode=1777';
    for (keys %shown) {
        mkdir "/tmp/$_" or fail "can't make /tmp/$_: $!";
        mount '/proc/self/fd/' . fileno $shown{$_}, "/tmp/$_", 0, MS_BIND, 0;
    }
}

# The host's own name server may be on its loopback. A mount on resolv.conf alone would vanish when the host
# replaced that file, so the program gets an /etc of its own, with links to all else that the host's has.
sub use_dns {
    opendir my $etc, '/etc' or fail "can't read /etc: $!";
    my %links = map { $_ => readlink("/etc/$_") // "/tmp/host-etc/$_" } grep { !/\A(\.\.?|resolv\.conf)\z/ } readdir $etc;
    mkdir '/tmp/host-etc' or fail "can't make /tmp/host-etc: $!";
    mount '/etc', '/tmp/host-etc', 0, MS_BIND | MS_REC, 0;
    mount 'tmpfs', '/etc', 'tmpfs', MS_NOSUID_NODEV, 'size=4m,mode=755';
    symlink $links{$_}, "/etc/$_" or fail "can't make /etc/$_: $!" for keys %links;
    my $file;
    open($file, '>', '/etc/resolv.conf') && syswrite($file, "nameserver $one{dns}\n") or fail "can't write: $!";
}

# The host's may be root's alone. Without a capability it opens only the tap that this user was given.
sub offer_tun {
    my $path = '/dev/net/tun';
    mount 'tmpfs', '/dev/net', 'tmpfs', 0, 'size=4k,mode=755';
    syscall(SYS_MKNOD, $path, S_IFCHR, TUN_DEVICE) == 0 && chmod 0666, $path or fail "can't make $path: $!";
}

my (undef, $alive, $reported) = $one{outer} ? fork_slirp : ();
open my $namespace, '<', $one{namespace} or fail "can't open $one{namespace}: $!";
syscall(SYS_SETNS, fileno $namespace, CLONE_NEWNET) == 0 or fail "its network is not set up on this host: $!";
if ($alive) {
    syswrite inheritable($alive), 'g';
    await_slirp $reported;
}
$_ = reachable $_ for $one{setpriv}, $ARGV[0];
own_mounts;
umask 022;
make_tmp;
use_dns;
offer_tun;
umask 077;
chdir '/tmp/data' or fail "can't enter its data folder: $!";
exec $one{setpriv}, unprivileged(), '--', @ARGV;
fail "can't run setpriv: $!";
