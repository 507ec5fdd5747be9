# Looks after one unit until it has ended. All that matters is in the record, so a keeper may be killed
# at any point, and the next carries on from there.
package Keeper;
use strict;

my $PR_SET_CHILD_SUBREAPER = 36;
my $RETRY_MS               = 200;

my ($record, $wake, $on_settled, $children, $output, $main);

# Calls $on_settled whenever the record is up to date and the keeper is about to wait.
sub keep {
    ($record, $wake, $on_settled) = @_;
    Sys::call('prctl', $PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    $children = Sys::signal_fd(Sys::SIGCHLD);
    $output   = Output::attach($record);
    resume() if $record->{state}{phase} ne 'restarting' && ($record->{state}{pid} || $record->{state}{ending});
    while ($record->{state}{phase} ne 'ended') {
        pause($record->{state}{due} - Sys::now()) while backing_off();
        if ($record->stop_asked) {
            $record->commit(phase => 'ended', ending => Launch::ending_when_idle($record));
        } else {
            finish(launch() // supervise());
        }
    }
}

sub backing_off {
    return $record->{state}{phase} eq 'restarting' && Sys::now() < $record->{state}{due} && !$record->stop_asked;
}

sub resume {
    my $state = $record->{state};
    $main = Process::adopt(@$state{qw(pid ticks)}) if $state->{pid};
    $record->save(phase => 'running') if $state->{phase} eq 'starting' && !$state->{ending};
    finish($state->{ending} || supervise());
}

# Copies output until anything else happens, or $ms have passed.
sub pause {
    my ($ms) = @_;
    $record->save if $record->{unsaved};
    $on_settled->();
    my @fds = ($children, fileno $wake, $output->fds);
    my $watching = $main && !$main->{ending};
    push @fds, $main->{fd} // () if $watching;
    $ms = $RETRY_MS if ($record->{unsaved} || $watching && $main->needs_polling) && ($ms // $RETRY_MS) >= $RETRY_MS;
    my $ready = Sys::poll($ms, @fds);
    $output->pump;
    Sys::discard(fileno $wake) if $ready->{ fileno $wake };
    if ($ready->{$children}) { Sys::discard($children); Process::reap($main) }
}

# Returns an ending if the program could not be run. Until it runs, the child shares our lock, so no
# other keeper can take over while the record does not yet name the process.
sub launch {
    Sys::poll($RETRY_MS) until !$record->{unsaved} || $record->save;
    my $invocation = Sys::slurp('/proc/sys/kernel/random/uuid') =~ tr/0-9a-f//cdr;
    my $pid = pipe(my $executed, my $executing) ? fork : undef;
    return failed_early($invocation, "unstartable can't make a process: $!") if !defined $pid;
    if ($pid == 0) {
        Sys::call('setsid');
        my $confine = sub { Cgroup::confine($record->{spec}) };
        Launch::become($record, { phase => 'starting', invocation => $invocation, confine => $confine });
    }
    $main = Process::child($pid);
    close $executing;
    until (%{ Sys::poll(1000, fileno $executed) }) { $main->signal(Sys::SIGKILL) if $record->stop_asked }
    $record->reload;
    return failed_early($invocation, supervise()) if $record->{state}{invocation} ne $invocation;
    return $record->{state}{ending} if $record->{state}{ending};
    $record->save(phase => 'running');
    return undef;
}

sub failed_early {
    my ($invocation, $ending) = @_;
    Launch::count_failed_run($record, $invocation);
    return $ending;
}

# Waits for the main process to end, stopping it when asked. Returns its ending.
sub supervise {
    my ($spec, $state) = @$record{qw(spec state)};
    my $killed;
    until ($main->ending) {
        if ($state->{phase} eq 'running' && $record->stop_asked) {
            $main->signal($_) for $spec->{stopSignal}, Sys::SIGCONT;
            $record->save(phase => 'stopping', due => Sys::now() + $spec->{graceMs});
        }
        my $left = $state->{phase} eq 'stopping' && !$killed ? $state->{due} - Sys::now() : undef;
        if (defined $left && $left <= 0) {
            $main->signal(Sys::SIGKILL);
            $killed = 1;
        } else {
            pause($left);
        }
    }
    my $oom = $main->ending eq 'signalled 9' && !$killed && Cgroup::oom_kills(Cgroup::folders($spec));
    return $oom ? 'oom' : $main->ending;
}

sub survivors {
    my $has_children = Process::reap($main);
    my $spec = $record->{spec};
    my @pids = Cgroup::members($spec);
    return @pids if @pids || !$main || !($has_children || $main->{adopted});
    return Tree::members($record, $main->{session});
}

# Kills what is left of a run, then records its ending.
sub finish {
    my ($ending) = @_;
    for (my $wait = 1;; $wait *= 2) {
        my @pids = survivors();
        last if !@pids && Cgroup::remove($record->{spec});
        $record->save(phase => 'stopping', ending => $ending) if $record->{state}{pid} && !$record->{state}{ending};
        kill Sys::SIGKILL, grep { $_ > 0 && $_ != $$ } @pids;
        pause($wait < 1000 ? $wait : 1000);
    }
    $main->release if $main;
    undef $main;
    $output->drain;
    Launch::conclude($record, $ending);
}

1;
