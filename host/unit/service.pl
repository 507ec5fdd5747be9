# The ExecStart and ExecStopPost of a unit under systemd.
package Service;
use strict;

my $COPIER_WAIT_MS = 5000;
my @SIGNALS = qw(0 HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP
    TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS);
my $SIGRTMIN = 34;

sub Role::launch {
    my $record = Record::load_start(@_);
    my $state  = $record->{state};
    while ((my $left = $state->{phase} eq 'restarting' ? $state->{due} - Sys::now() : 0) > 0) {
        Sys::poll($left < 250 ? $left : 250);
        last if $record->stop_asked;
    }
    # An ended unit stays so, whoever asks systemd to start it. systemd restarts nothing that dies of this signal.
    kill 'STKFLT', $$ if $record->stop_asked || $state->{phase} eq 'ended';
    await_copier($record);
    $state->{oomKills} = oom_kills($record);
    my @passed = $record->{spec}{fdStore} ? grep { /\A(?:NOTIFY_SOCKET|LISTEN_\w+)\z/ } keys %ENV : ();
    Launch::become($record, {
        phase      => 'running',
        invocation => $ENV{INVOCATION_ID},
        env        => [ map { "$_=$ENV{$_}" } @passed ],
        confine    => sub { unenforced_limits($record) },
    });
}

# A FIFO forgets its contents when nobody has it open, so a short run needs the copier there first.
sub await_copier {
    my ($record) = @_;
    my $deadline = Sys::now() + $COPIER_WAIT_MS;
    while (Sys::now() < $deadline && flock $record->{file}, Sys::LOCK_EX | Sys::LOCK_NB) {
        flock $record->{file}, Sys::LOCK_UN;
        Sys::poll(1);
    }
}

# The unit's own cgroup for a controller, or nothing when systemd could not give it one.
sub cgroup {
    my ($record, $controller) = @_;
    my $cgroups = Sys::slurp('/proc/self/cgroup');
    my $own = qr{/.*\Q$record->{name}\E\.service};
    if ($cgroups =~ /^\d+:(?:[\w=]+,)*$controller(?:,[\w=]+)*:(.*)$/m) {
        my $path = $1;
        return $path =~ /\A$own\z/ ? "/sys/fs/cgroup/$controller$path" : undef;
    }
    my ($path) = $cgroups =~ /^0::($own)$/m or return undef;
    return Sys::slurp("/sys/fs/cgroup$path/cgroup.controllers") =~ /\b$controller\b/ ? "/sys/fs/cgroup$path" : undef;
}

sub oom_kills { Cgroup::oom_kills(cgroup($_[0], 'memory') // ()) }

# systemd accepts limits that it can't set. A limit is "OPTION CONTROLLER".
sub unenforced_limits {
    my ($record) = @_;
    return map { $_->[0] } grep { !cgroup($record, $_->[1]) } map { [split] } @{ $record->{spec}{limit} };
}

sub Role::finish {
    my $record = Record::load_start(@_);
    my $state  = $record->{state};
    return if $state->{phase} eq 'ended';
    my $ending = ending($record);
    if ($state->{invocation} eq $ENV{INVOCATION_ID}) {
        $ending = $state->{ending} || $ending;
    } elsif ($record->stop_asked) {
        $ending = Launch::ending_when_idle($record);
    } else {
        Launch::count_failed_run($record, $ENV{INVOCATION_ID});
    }
    if (!$record->stop_asked && manager_stopping($record->{spec})) {
        $record->commit(phase => 'ended', ending => 'rebooted');
    } else {
        Launch::conclude($record, $ending);
    }
    Output::attach($record)->drain;
}

# On cgroup v1 systemd can't tell an OOM kill from any other SIGKILL, but the cgroup's own count can.
sub ending {
    my ($record) = @_;
    my ($code, $status, $result) = @ENV{qw(EXIT_CODE EXIT_STATUS SERVICE_RESULT)};
    return "unstartable systemd could not start it: $result" if !$code;
    return "exited $status" if $code eq 'exited';
    return 'oom' if $status eq 'KILL' && $result ne 'timeout' && oom_kills($record) > $record->{state}{oomKills};
    my ($named) = grep { $SIGNALS[$_] eq $status } 0 .. $#SIGNALS;
    return 'signalled ' . ($named // ($status =~ /\ARTMIN\+(\d+)/ ? $SIGRTMIN + $1 : $status));
}

# At shutdown systemd stops every unit, and that is not the unit's own doing.
sub manager_stopping {
    my ($spec) = @_;
    return 0 if !$spec->{systemctl};
    # A piped open would wait forever for a fork that a full tasksMax refuses.
    pipe my $answer, my $asking or return 0;
    my $pid = fork // return 0;
    if ($pid == 0) {
        Sys::redirect($asking, 1);
        exec { $spec->{systemctl} } 'systemctl', $> == 0 ? '--system' : '--user', 'is-system-running';
        Sys::call('exit_group', 127);
    }
    close $asking;
    my $text;
    sysread $answer, $text, 64 if %{ Sys::poll(2000, fileno $answer) };
    kill Sys::SIGKILL, $pid;
    waitpid $pid, 0;
    return $text =~ /\Astopping/;
}

1;
