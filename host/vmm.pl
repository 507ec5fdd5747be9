# Becomes a run's VMM, in the same pid, after doing what Node can't: locking the disks, making the
# private network and dropping privileges. It starts in the run's folder, and all paths are relative
# to that, so the VMM needs no rights on the folders above.
#
#   perl vmm.pl [SETTING=VALUE]... -- PROGRAM [ARGUMENT]...
#
#   lock=FILE         holds an exclusive lock on FILE for as long as the VMM lives; may repeat
#   user=UID          runs the VMM as this uid and gid
#   group=GID         and in this group too
#   jailer=1          PROGRAM is a jailer: it gets root, and is left to become that user
#   trial=1           kills the VMM if the process that started it ends
#   log=FILE          gives stderr this name, for a VMM that logs only to a file
#   tap=NAME          makes a private network, set up by links.ip and filter.nft, with this tap
#   tap-fd=NUMBER     hands the tap over open, as this descriptor; without it the VMM opens it by name
#   outer=NAME        the tap that slirp4netns serves,
#   outer-cidr=CIDR   and its network
#   outer-gid=GID     and its group
#   plug=WORDS        ip's arguments, less this pid, for making a link into the namespace,
#   plug-in=FILE      from this one; by default from the host's
#   announce=HEX      a frame to send on
#   announce-on=NAME  this link, once it is up
#   service=WORD      a command to keep running in the namespace, as the VMM's user with CAP_NET_ADMIN; a word each
#   forward=JSON      a request for slirp4netns's API; may repeat
#   ip=, nft=, slirp4netns=, setpriv=   where those programs are
use strict;
our (%one, %many);
BEGIN { require './launch.pl' }

use constant {
    SYS_DUP2 => 33, SYS_SENDMSG => 46, SYS_MKNOD => 133, SYS_LINKAT => 265, WNOHANG => 1,
    AT_FDCWD => -100, AT_SYMLINK_FOLLOW => 0x400, SOL_SOCKET => 1, SCM_RIGHTS => 1,
    CLONE_NEWUSER => 0x10000000,
    O_WRONLY => 1, O_RDWR => 2, O_CREAT => 0100, O_EXCL => 0200, S_IFIFO => 010000,
    LOCK_EX_NOW => 6, AF_PACKET => 17, SOCK_RAW => 3,
    TUNSETIFF => 0x400454ca, TUNSETPERSIST => 0x400454cb, TUNSETOWNER => 0x400454cc,
    TAP_WITH_VNET_HEADER => 0x5002, SIOCGIFINDEX => 0x8933,
};

sub write_to {
    my ($path, $text) = @_;
    my $file;
    open($file, '>', $path) && syswrite($file, $text) or fail "can't write $path: $!";
}

sub lock_disk {
    my ($path) = @_;
    open my $disk, '<', $path or fail "can't open $path: $!";
    flock $disk, LOCK_EX_NOW or fail "$path is in use by another VMM";
    inheritable $disk;
}

# Opened for writing too, so that the VMM never sees it end.
sub read_console_from {
    my ($path) = @_;
    my $fifo;
    syscall(SYS_MKNOD, $path, S_IFIFO | 0600, 0) == 0 && sysopen($fifo, $path, O_RDWR) or fail "can't make $path: $!";
    syscall(SYS_DUP2, fileno $fifo, 0) == 0 or fail "dup2: $!";
}

# The supervisor caps what passes through stderr, and so it caps this log too.
sub name_stderr {
    my ($path, $stderr) = (@_, '/proc/self/fd/2');
    syscall(SYS_LINKAT, AT_FDCWD, $stderr, AT_FDCWD, $path, AT_SYMLINK_FOLLOW) == 0 or fail "can't make $path: $!";
    !$one{user} || chown $one{user}, $one{user}, $path or fail "can't hand over $path: $!";
}

# A jailer closes every descriptor but the standard three. So stderr becomes a socket, and the handles
# wait in its queue, unread: they stay open exactly as long as the VMM lives, whatever else is killed.
# A child copies what is written there to the real stderr.
sub keep_through_jailer {
    socketpair my $ours, my $vmms, AF_UNIX, SOCK_STREAM, 0 or fail "socketpair: $!";
    my ($byte, $fds) = ('k', pack 'i*', map { fileno $_ } @_);
    my $rights  = pack 'Q i i a* x!8', 16 + length $fds, SOL_SOCKET, SCM_RIGHTS, $fds;
    my $vector  = pack 'P Q', $byte, 1;
    my $message = pack 'x16 P Q P Q x8', $vector, 1, $rights, length $rights;
    {
        # Descriptors in a queue count against their sender's limit, which root shares with the whole host.
        local $< = $one{user};
        syscall(SYS_SENDMSG, fileno $ours, $message, 0) == 1 or fail "sendmsg: $!";
    }
    if (!(fork // fail "fork: $!")) {
        close $_ for $vmms, @_;
        while (sysread $ours, my $text, 4096) { syswrite STDERR, $text }
        exit;
    }
    syscall(SYS_DUP2, fileno $vmms, 2) == 2 or fail "dup2: $!";
}

sub enter_namespace {
    my ($uid, $gid) = ($>, 0 + $));
    syscall(SYS_UNSHARE, CLONE_NEWNET | ($uid ? CLONE_NEWUSER : 0)) == 0 or fail "can't make a network namespace: $!";
    if ($uid) {
        write_to '/proc/self/setgroups', 'deny';
        write_to '/proc/self/uid_map', "0 $uid 1";
        write_to '/proc/self/gid_map', "0 $gid 1";
    }
    write_to '/proc/sys/net/ipv4/ip_forward', 1;
    write_to '/proc/sys/net/ipv6/conf/default/disable_ipv6', 1 if -d '/proc/sys/net/ipv6';
}

# Takes the namespace that the link comes from, open.
sub plug {
    my ($from, $vmm) = (@_, $$);
    my $ip = fork // fail "fork: $!";
    if (!$ip) {
        syscall(SYS_SETNS, fileno $from, CLONE_NEWNET) == 0 or fail "the Network is not set up on this host: $!";
        exec $one{ip}, split(' ', $one{plug}), $vmm;
        fail "can't run ip: $!";
    }
    waitpid $ip, 0;
    $? == 0 or fail "the guest could not be joined to its Network";
    # Or else what only crosses the namespace's bridge would meet the rules for its way out.
    write_to $_, 0 for grep { -e } '/proc/sys/net/bridge/bridge-nf-call-iptables';
}

# Without it the bridges still learn, only later.
sub announce {
    socket my $raw, AF_PACKET, SOCK_RAW, 0 or return;
    ioctl $raw, SIOCGIFINDEX, my $request = pack('Z16 x24', $one{'announce-on'}) or return;
    send $raw, pack('H*', $one{announce}), 0, pack('S x2 i x12', AF_PACKET, unpack 'x16 i', $request);
}

# Keeps the service running until the VMM's end of $life closes.
sub mind_service {
    my ($life) = @_;
    write_to '/proc/sys/net/ipv4/ip_unprivileged_port_start', 0;
    open $_, '>', '/dev/null' for \*STDOUT, \*STDERR;
    local $SIG{CHLD} = sub {};
    $many{service}[0] = reachable $many{service}[0];
    while (1) {
        my $service = fork // exit;
        exec $one{setpriv}, unprivileged('net_admin'), '--', @{ $many{service} } or exit if !$service;
        for (my $wait = 1;; $wait = 60) {
            vec(my $ended = '', fileno $life, 1) = 1;
            exit !kill KILL => $service if select($ended, undef, undef, $wait) > 0;
            last if waitpid $service, WNOHANG;
        }
        sleep 1;
    }
}

sub make_tap {
    sysopen my $tap, '/dev/net/tun', O_RDWR or fail "can't open /dev/net/tun: $!";
    ioctl $tap, TUNSETIFF, my $request = pack('Z16 s x22', $one{tap}, TAP_WITH_VNET_HEADER) or fail "can't make a tap: $!";
    if ($one{'tap-fd'}) {
        syscall(SYS_DUP2, fileno $tap, 0 + $one{'tap-fd'}) >= 0 or fail "dup2: $!";
    } else {
        ioctl($tap, TUNSETOWNER, 0 + ($one{user} // 0)) && ioctl($tap, TUNSETPERSIST, 1) or fail "can't keep the tap: $!";
    }
}

# Returns the pipe that the VMM must hold open to keep its network.
sub make_network {
    my ($life, $alive, $reported) = fork_slirp;
    my $plug_in;
    open $plug_in, '<', $one{'plug-in'} // '/proc/self/ns/net' or fail "the Network is not set up on this host: $!" if $one{plug};
    enter_namespace;
    plug $plug_in if $plug_in;
    undef $plug_in;
    # The filter names its links only as text, so it loads while they are made. Both mostly wait for the kernel.
    open my $filter, '-|', $one{nft}, qw(-f filter.nft) or fail "can't run nft: $!";
    make_tap;
    system($one{ip}, qw(-batch links.ip)) == 0 or fail "the guest's links could not be set up";
    syswrite $alive, 'g';
    close $filter or fail "the guest's filter could not be loaded";
    await_slirp $reported;
    announce if $one{announce};
    if ($one{service} && !(fork // fail "fork: $!")) {
        close $_ for $alive, $one{'tap-fd'} ? do { open my $tap, '<&=', $one{'tap-fd'}; $tap } : ();
        mind_service $life;
    }
    $alive;
}

umask 077;
sysopen my $once, 'booted', O_WRONLY | O_CREAT | O_EXCL or fail -e 'booted' ? 'this run has booted before' : "can't write: $!";
syswrite $once, $$ or fail "can't write: $!";
my $network = $one{tap} && inheritable make_network;
my @locks = map { lock_disk $_ } @{ $many{lock} };
read_console_from 'console.in';

name_stderr $one{log} if $one{log};

$ARGV[0] = reachable $ARGV[0];
keep_through_jailer @locks, $network || () if $one{jailer};
exec $one{setpriv}, $one{jailer} ? qw(--no-new-privs --clear-groups) : unprivileged(), '--', @ARGV;
fail "can't run setpriv: $!";
