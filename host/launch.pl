# What vmm.pl and sandbox.pl share: their settings, dropping privileges, and slirp4netns as the way out.
use strict;

use constant {
    SYS_MOUNT => 165, SYS_UNSHARE => 272, SYS_SETNS => 308,
    MS_REC => 0x4000, MS_SLAVE => 0x80000, CLONE_NEWNS => 0x20000, CLONE_NEWNET => 0x40000000,
    F_SETFD => 2, AF_UNIX => 1, SOCK_STREAM => 1,
    # Tells a failure here from one of the program's own.
    LAUNCH_FAILED => 125,
};

our (%one, %many);
while (@ARGV && (my $word = shift) ne '--') {
    my ($name, $value) = split /=/, $word, 2;
    push @{ $many{$name} }, $one{$name} = $value;
}

sub fail { print STDERR "@_\n"; exit LAUNCH_FAILED }

sub inheritable { fcntl $_[0], F_SETFD, 0 or fail "fcntl: $!"; $_[0] }

# The program's user may not pass through the home. So a program in one of hearth's trees is named through
# a descriptor of that tree, which it inherits. Call this before anything is mounted over the home.
my %trees;
sub reachable {
    my ($tree, $name) = $_[0] =~ m{\A(/.*)/bin/([^/]+)\z}s;
    return $_[0] if !$one{user} || !$tree || !-e "$tree/tree.json";
    $trees{$tree} //= do { open my $folder, '<', $tree or fail "can't open $tree: $!"; inheritable $folder };
    '/proc/self/fd/' . fileno($trees{$tree}) . "/bin/$name";
}

# setpriv's arguments for becoming the program's user, with one capability or none.
sub unprivileged {
    my $kept = @_ ? "-all,+@_" : '-all';
    my @words = ('--no-new-privs', $one{trial} ? '--pdeathsig=KILL' : ());
    # In a user namespace it stays uid 0, so the capabilities themselves have to go.
    push @words, map { "--$_=$kept" } qw(bounding-set inh-caps ambient-caps) if $> == 0;
    push @words, "--reuid=$one{user}", "--regid=$one{user}", $one{group} ? "--groups=$one{group}" : '--clear-groups' if $one{user};
    @words;
}

sub request_forward {
    my ($request) = @_;
    socket my $api, AF_UNIX, SOCK_STREAM, 0 or return "socket: $!";
    connect $api, pack('S Z108', AF_UNIX, 'slirp.sock') or return "slirp4netns does not answer: $!";
    syswrite $api, $request;
    shutdown $api, 1;
    sysread $api, my $answer, 4096;
    $answer =~ /"return"/ ? '' : "a port could not be published: $request: $answer";
}

# slirp4netns's sandbox unmounts everything, and version 1.2 lets that spread to the host's shared
# mounts. Without root it is in a user namespace by then, from which nothing spreads.
sub own_mounts {
    my $root = '/';
    syscall(SYS_UNSHARE, CLONE_NEWNS) == 0 && syscall(SYS_MOUNT, 0, $root, 0, MS_REC | MS_SLAVE, 0) == 0
        or fail "can't make a mount namespace: $!";
}

# Stays in the host's network, and keeps slirp4netns running until the program's end of $life closes.
# It reports the first start on $report: "ok", or the cause of the failure.
sub mind_slirp {
    my ($program, $life, $report) = @_;
    open STDOUT, '>', '/dev/null';
    sysread $life, my $go, 1 or exit;
    inheritable $life;
    while (1) {
        unlink 'slirp.sock';
        pipe my $ready, my $says_ready or fail "pipe: $!";
        my $slirp = fork // fail "fork: $!";
        if (!$slirp) {
            open STDERR, '>', 'slirp.log';
            own_mounts if !$>;
            # A shell, such as the one that starts a tree's program, would go back to the real group.
            ($(, $)) = ($one{'outer-gid'}, "$one{'outer-gid'} $one{'outer-gid'}") if $one{'outer-gid'};
            exec $one{slirp4netns}, qw(--disable-host-loopback --enable-sandbox --enable-seccomp --api-socket slirp.sock),
                '--cidr', $one{'outer-cidr'}, '--ready-fd', fileno inheritable($says_ready), '--exit-fd', fileno $life,
                $program, $one{outer};
            fail "can't run slirp4netns: $!";
        }
        close $says_ready;
        my $problem = sysread($ready, $go, 1) ? '' : 'slirp4netns did not start: ' . do { local @ARGV = 'slirp.log'; join '', <> };
        $problem ||= request_forward($_) for @{ $many{forward} };
        syswrite $report, $problem || 'ok' if $report;
        undef $report;
        kill KILL => $slirp if $problem;
        waitpid $slirp, 0;
        vec(my $ended = '', fileno $life, 1) = 1;
        exit if select($ended, undef, undef, 0.5) > 0;
    }
}

# Call it while still in the host's network. A byte written to the second pipe starts slirp4netns, which
# lasts as long as that pipe is held open. The first pipe ends then too, and the third is for await_slirp.
sub fork_slirp {
    my $program = $$;
    pipe(my $life, my $alive) && pipe(my $reported, my $report) or fail "pipe: $!";
    if (!(fork // fail "fork: $!")) {
        close $_ for $alive, $reported;
        mind_slirp $program, $life, $report;
    }
    close $report;
    ($life, $alive, $reported);
}

sub await_slirp {
    sysread $_[0], my $outcome, 4096;
    $outcome eq 'ok' or fail $outcome || 'slirp4netns did not start';
}

1;
