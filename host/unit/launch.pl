# What both backends do to begin one run of a unit, and to judge its end.
package Launch;
use strict;

my ($FIRST_BACKOFF_MS, $LONGEST_BACKOFF_MS, $LONG_RUN_MS) = (50, 30_000, 10_000);
my $CLONE_NEWUTS = 0x04000000;

# Turns this process into the unit's program, and never returns. The process is on record before the
# program runs, so nothing can run it twice. %$how has `phase` and `invocation` to record, `env` to add,
# and `confine`, which is called first and returns the options that are not enforced.
sub become {
    my ($record, $how) = @_;
    my ($spec, $state) = @$record{qw(spec state)};
    my %run = (
        invocation => $how->{invocation},
        restarts   => $state->{restarts} + ($state->{invocation} ? 1 : 0),
        since      => Sys::now(),
    );
    eval {
        my @unenforced = $how->{confine}->();
        connect_streams($record);
        push @unenforced, 'privateHostname' if defined $spec->{hostname} && !set_hostname($spec->{hostname});
        $run{unenforced} = join ' ', @unenforced;
        chdir $spec->{workDir} or die "can't enter $spec->{workDir}: $!\n";
        drop_privileges($spec) if defined $spec->{uid};
        my $program = $spec->{arg}[0];
        stat $program or die "can't run $program: $!\n";
        -f _ && (stat _)[2] & 0111 or die "can't run $program: it is not an executable file\n";
        my %process = (pid => $$, ticks => Sys::process($$)->{ticks});
        Sys::poll(200) until $record->save(%run, %process, phase => $how->{phase}, ending => '');
        execute($spec->{arg}, [ @{ $spec->{env} }, @{ $how->{env} // [] } ]);
    };
    $record->save(%run, phase => 'starting', pid => '', ending => 'unstartable ' . $@ =~ s/\n\z//r);
    Sys::call('exit_group', 127);
}

# The unit holds its FIFOs open for reading too, so the death of their copier never breaks its pipes.
sub connect_streams {
    my ($record) = @_;
    my $spec = $record->{spec};
    Output::open_file($_) or die "can't write to $_: $!\n" for @$spec{qw(stdout stderr)};
    Sys::redirect(Sys::null(), 0);
    my $fd = 1;
    for my $path (Output::fifos($record)) {
        my $fifo = Sys::fifo($path, 0);
        # Opening /dev/stdout checks the FIFO's own owner, and not the folders above it.
        chown $spec->{uid} // $>, -1, $fifo;
        Sys::redirect($fifo, $fd++);
    }
}

sub set_hostname {
    my $name = "$_[0]";
    return 0 if Sys::call('unshare', $CLONE_NEWUTS) < 0;
    Sys::call('sethostname', $name, length $name) == 0 or die "can't set the hostname to $name: $!\n";
    return 1;
}

sub drop_privileges {
    my ($spec) = @_;
    my ($uid, $gid, @groups) = map { 0 + $_ } @$spec{qw(uid gid)}, @{ $spec->{group} };
    my %held = map { $_, 1 } split ' ', $);
    return if $> != 0 && $uid == $> && $gid == $) && !grep { !$held{$_} } @groups;
    my $list = pack 'L*', @groups;
    Sys::call('setgroups', scalar @groups, $list) == 0
        && Sys::call('setresgid', $gid, $gid, $gid) == 0
        && Sys::call('setresuid', $uid, $uid, $uid) == 0
        or die "can't become user $uid, group $gid: $!\n";
}

# Perl's own exec would pass the environment through %ENV, and hand a file of unknown format to a shell.
sub execute {
    my ($argv, $env) = @_;
    my $zeros = "\0" x 32;
    Sys::call('rt_sigaction', 0 + $_, $zeros, 0, 8) for 1 .. 64;
    Sys::call('rt_sigprocmask', 2, $zeros, 0, 8);
    umask 022;
    my ($path, $arguments, $variables) = ("$argv->[0]", pack('p* x8', @$argv), pack('p* x8', @$env));
    Sys::call('execve', $path, $arguments, $variables);
    die "can't run $argv->[0]: $!\n";
}

# Counts a run that ended before it could put itself on record.
sub count_failed_run {
    my ($record, $invocation) = @_;
    my $state = $record->{state};
    $state->{restarts}++ if $state->{invocation};
    @$state{qw(invocation since pid)} = ($invocation, Sys::now(), '');
}

sub ending_of {
    my ($status) = @_;
    return $status & 127 ? 'signalled ' . ($status & 127) : 'exited ' . ($status >> 8);
}

# The ending of a unit that is stopped between runs, or before its first.
sub ending_when_idle { $_[0]{state}{ending} || "signalled $_[0]{spec}{stopSignal}" }

# Records a run's ending, and whether and when the restart policy starts another.
sub conclude {
    my ($record, $ending) = @_;
    my ($policy, $state) = ($record->{spec}{policy}, $record->{state});
    my $again = $policy eq 'Always' || $policy eq 'OnFailure' && $ending ne 'exited 0';
    return $record->commit(phase => 'ended', ending => $ending) if !$again || $record->stop_asked || $record->deleted;
    my $failures = Sys::now() - $state->{since} >= $LONG_RUN_MS ? 0 : $state->{failures};
    my $backoff  = $FIRST_BACKOFF_MS * 2**$failures;
    $backoff = $LONGEST_BACKOFF_MS if $backoff > $LONGEST_BACKOFF_MS;
    $record->save(phase => 'restarting', ending => $ending, failures => $failures + 1, due => Sys::now() + $backoff);
}

1;
