# A unit's main process: either the keeper's child, or one that an earlier keeper started.
package Process;
use strict;

my ($PIDFD_GET_INFO, $PIDFD_INFO_EXIT) = (0xC040FF0B, 8);

sub child { bless { pid => $_[0], session => $_[0] } }

# The pidfd is opened before the start time is compared, so it can't name a later owner of the pid.
sub adopt {
    my ($pid, $ticks) = @_;
    my $fd   = Sys::call('pidfd_open', 0 + $pid, 0);
    my $self = bless { pid => $pid, ticks => $ticks, adopted => 1, fd => $fd < 0 ? undef : $fd };
    if ($self->look) { $self->{session} = $pid } else { $self->release; $self->{ending} = 'vanished' }
    return $self;
}

sub look {
    my ($self) = @_;
    my $process = Sys::process($self->{pid});
    return $process && $process->{ticks} == $self->{ticks} ? $process : undef;
}

sub release { Sys::call('close', delete $_[0]{fd}) if defined $_[0]{fd} }

# Whether its end can only be seen by looking again and again, as on kernels without pidfds.
sub needs_polling { $_[0]{adopted} && !defined $_[0]{fd} }

sub signal {
    my ($self, $signal) = @_;
    return if $self->{ending};
    return Sys::call('pidfd_send_signal', $self->{fd}, 0 + $signal, 0, 0) if defined $self->{fd};
    kill $signal, $self->{pid} if !$self->{adopted} || $self->look;
}

# Collects every child that has ended. Returns whether any child is left.
sub reap {
    my ($self) = @_;
    my $pid;
    while (($pid = waitpid -1, Sys::WNOHANG) > 0) {
        $self->{ending} //= Launch::ending_of($?) if $self && $pid == $self->{pid};
    }
    return $pid == 0;
}

# How it ended, or nothing while it runs.
sub ending {
    my ($self) = @_;
    return $self->{ending} if $self->{ending} || !$self->{adopted};
    return undef if defined $self->{fd} && !%{ Sys::poll(0, $self->{fd}) };
    my $process = $self->look;
    return undef if $process && !$process->{dead} && !defined $self->{fd};
    my $status = $self->zombie_status($process) // $self->reaped_status;
    return $self->{ending} = defined $status ? Launch::ending_of($status) : 'vanished';
}

# The kernel shows a status of 0 to those who may not trace the process.
sub zombie_status {
    my ($self, $process) = @_;
    return undef if !$process;
    return $process->{status} if $process->{status};
    return !defined readlink("/proc/$self->{pid}/exe") && $! == Sys::EACCES ? undef : 0;
}

# Linux 6.15 and later keep the status for the holders of a pidfd.
sub reaped_status {
    my ($self) = @_;
    my $info = pack 'Q x56', $PIDFD_INFO_EXIT;
    return undef if !defined $self->{fd} || Sys::call('ioctl', $self->{fd}, $PIDFD_GET_INFO, $info) < 0;
    my ($mask, $status) = unpack 'Q x52 l', $info;
    return $mask & $PIDFD_INFO_EXIT ? $status : undef;
}

1;
