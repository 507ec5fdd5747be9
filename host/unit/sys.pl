# System calls and small file helpers. POSIX.pm and Fcntl.pm would cost every keeper memory and start time.
package Sys;
use strict;

sub O_WRONLY()   { 01 }
sub O_RDWR()     { 02 }
sub O_CREAT()    { 0100 }
sub O_TRUNC()    { 01000 }
sub O_APPEND()   { 02000 }
sub O_NONBLOCK() { 04000 }
sub O_CLOEXEC()  { 02000000 }
sub ENOENT()     { 2 }
sub EACCES()     { 13 }
sub EBUSY()      { 16 }
sub EEXIST()     { 17 }
sub SIGKILL()    { 9 }
sub SIGCHLD()    { 17 }
sub SIGCONT()    { 18 }
sub WNOHANG()    { 1 }
sub LOCK_SH()    { 1 }
sub LOCK_EX()    { 2 }
sub LOCK_NB()    { 4 }
sub LOCK_UN()    { 8 }

# Each is "x86-64,aarch64".
my %NUMBERS = split ' ', '
    clock_gettime 228,113   close 3,57          dup3 292,24               execve 59,221
    exit_group 231,94       fdatasync 75,83     fsync 74,82               inotify_add_watch 254,27
    inotify_init1 294,26    ioctl 16,29         mknodat 259,33            pidfd_open 434,434
    ppoll 271,73            prctl 157,167       pidfd_send_signal 424,424 read 0,63
    rt_sigaction 13,134     setgroups 116,159   rt_sigprocmask 14,135     sethostname 170,161
    setresgid 119,149       setresuid 117,147   setsid 112,157            signalfd4 289,74
    unshare 272,97';

my $ARM = do {
    open my $elf, '<', '/proc/self/exe' or die "can't read /proc/self/exe: $!\n";
    sysread $elf, my $header, 20;
    { 62 => 0, 183 => 1 }->{ unpack 'x18 v', $header } // die "only x86-64 and aarch64 are supported\n";
};
$_ = (split /,/)[$ARM] for values %NUMBERS;

sub O_NOFOLLOW() { $ARM ? 0100000 : 0400000 }

# Perl passes a string as a pointer, so a number that was read as text needs "0 +".
sub call { my $name = shift; syscall $NUMBERS{$name}, @_ }

# Milliseconds since boot.
sub now {
    call('clock_gettime', 7, my $time = "\0" x 16);
    my ($seconds, $nanoseconds) = unpack 'q2', $time;
    return $seconds * 1000 + int($nanoseconds / 1e6);
}

# Waits for input or an error on any of @fds, for at most $ms if that is defined. Returns the ready ones as keys.
sub poll {
    my ($ms, @fds) = @_;
    my $set = pack '(i s x2)*', map { $_, 1 } @fds;
    $ms = 0 if defined $ms && $ms < 0;
    my $timeout = defined $ms ? pack('q2', $ms / 1000, $ms % 1000 * 1e6) : 0;
    call('ppoll', $set, scalar @fds, $timeout, 0, 8);
    my %events = unpack '(i x2 s)*', $set;
    return { map { $_, 1 } grep { $events{$_} } @fds };
}

# Empties a non-blocking descriptor whose input only serves to wake us.
sub discard {
    my $buffer = "\0" x 1024;
    1 while call('read', 0 + $_[0], $buffer, 1024) > 0;
}

# Blocks a signal, and returns a descriptor that is readable while it is pending.
sub signal_fd {
    my $mask = pack 'Q', 1 << ($_[0] - 1);
    call('rt_sigprocmask', 0, $mask, 0, 8);
    my $fd = call('signalfd4', -1, $mask, 8, O_NONBLOCK | O_CLOEXEC);
    return $fd >= 0 ? $fd : die "can't wait for signals: $!\n";
}

sub slurp {
    open my $file, '<', $_[0] or return undef;
    local $/;
    return scalar <$file>;
}

# Writes to a file that exists, such as a cgroup's.
sub put {
    sysopen my $file, $_[0], O_WRONLY or return 0;
    return defined syswrite $file, $_[1];
}

sub entries {
    opendir my $folder, $_[0] or return;
    return grep { !/\A\.\.?\z/ } readdir $folder;
}

sub flush {
    open my $file, '<', $_[0] or return 0;
    return call('fsync', fileno $file) == 0;
}

# Makes the FIFO if need be. Open for reading and writing, it never blocks in open, ends or raises SIGPIPE.
sub fifo {
    my ($path, $flags) = @_;
    call('mknodat', -100, my $copy = "$path", 010600, 0) == 0 || $! == EEXIST or die "can't make $path: $!\n";
    sysopen my $fifo, $path, O_RDWR | $flags or die "can't open $path: $!\n";
    return $fifo;
}

sub redirect {
    my ($file, @fds) = @_;
    call('dup3', fileno $file, 0 + $_, 0) for @fds;
}

sub null {
    open my $null, '+<', '/dev/null' or die "can't open /dev/null: $!\n";
    return $null;
}

sub boot_id { slurp('/proc/sys/kernel/random/boot_id') =~ s/\n//r }

# What /proc/PID/stat says, or nothing when there is no such process.
sub process {
    my ($rest) = slurp("/proc/$_[0]/stat") =~ /.*\) (.*)/s or return undef;
    my %process;
    @process{qw(state parent session threads ticks status)} = (split ' ', $rest)[0, 1, 3, 17, 19, 49];
    $process{dead} = $process{state} =~ /[ZX]/ && $process{threads} <= 1;
    return \%process;
}

1;
