# Finds those of a unit's processes that are in no cgroup of its own.
package Tree;
use strict;

# A unit may start other units, as the agent does. Their keepers, and the processes that a dead keeper
# leaves, then become our keeper's children. So each process goes to the unit of its nearest ancestor
# that is known to belong to one. $session is the unit's session id, where that can't have been reused.
sub members {
    my ($record, $session) = @_;
    my %processes = map { my $process = Sys::process($_); $process ? ($_, $process) : () }
        grep { /\A\d+\z/ } Sys::entries('/proc');
    my (%sessions, %fifos);
    my %owners = ($$ => 'ours');
    for my $other (grep { $_->{name} ne $record->{name} } Record::all_active($record->{folder})) {
        my ($pid, $ticks) = @{ $other->{state} }{qw(pid ticks)};
        $sessions{$pid} = 'other' if $pid && (!$processes{$pid} || $processes{$pid}{ticks} == $ticks);
        $fifos{ inode($_) } = 'other' for Output::fifos($other);
        $owners{$_} //= 'other' for Cgroup::members($other->{spec});
    }
    $sessions{$session} = 'ours' if $session;
    $fifos{ inode($_) } = 'ours' for Output::fifos($record);
    delete $fifos{''};

    my $known = sub {
        my ($pid) = @_;
        return 'other' if Sys::slurp("/proc/$pid/cmdline") =~ m{/unit\.pl\0(?:start|revive)\0\Q$record->{folder}\E\0};
        return $sessions{ $processes{$pid}{session} } // $fifos{ stream($pid, 1) } // $fifos{ stream($pid, 2) };
    };
    return grep {
        my ($pid, %seen) = $_;
        while ($processes{$pid} && !$seen{$pid}++) {
            last if $owners{$pid} //= $known->($pid) // '';
            $pid = $processes{$pid}{parent};
        }
        $owners{$pid} eq 'ours';
    } grep { $_ != $$ && !$processes{$_}{dead} } keys %processes;
}

sub inode { join ':', (stat $_[0])[0, 1] }

# Only a link that looks like a unit's FIFO is followed, since another's file may be on a hung mount.
sub stream {
    my $link = "/proc/$_[0]/fd/$_[1]";
    return readlink($link) =~ /\.(?:out|err)\z/ ? inode($link) : '';
}

1;
