# Carries a unit's output from its FIFOs to its capped files.
package Output;
use strict;

my $CHUNK_BYTES = 16384;
my $PIPE_BYTES  = 1 << 20;    # The most that an unprivileged process can make a FIFO hold.
my ($F_SETLKW, $F_WRLCK, $F_UNLCK) = (7, 1, 2);

# The FIFOs for stdout and stderr. Streams that share a file share a FIFO, which keeps their order.
# They have a folder of their own, or each write would wake whoever watches the records.
sub fifos {
    my ($record) = @_;
    my $shared = $record->{spec}{stdout} eq $record->{spec}{stderr};
    mkdir "$record->{folder}/.pipes";
    return map { "$record->{folder}/.pipes/$record->{name}.$_" } 'out', $shared ? 'out' : 'err';
}

sub attach {
    my ($record) = @_;
    my $spec = $record->{spec};
    my %paths;
    @paths{ fifos($record) } = @$spec{qw(stdout stderr)};
    my @streams = map { { fifo => Sys::fifo($_, Sys::O_NONBLOCK), path => $paths{$_} } } keys %paths;
    return bless { record => $record, streams => \@streams, half => int($spec->{capBytes} / 2) || 1 };
}

sub fds { map { fileno $_->{fifo} } @{ $_[0]{streams} } }

# Copies at most one chunk of each stream, so that a flood can't starve the caller. Returns the bytes taken.
sub pump {
    my ($self) = @_;
    my $taken = 0;
    $self->set_lock($F_WRLCK);
    for my $stream (@{ $self->{streams} }) {
        sysread $stream->{fifo}, my $chunk, $self->{half} < $CHUNK_BYTES ? $self->{half} : $CHUNK_BYTES or next;
        $taken += length $chunk;
        append($stream->{path}, $chunk, $self->{half});
    }
    $self->set_lock($F_UNLCK);
    return $taken;
}

# Under systemd, the copier and ExecStopPost both read, and take turns. The lock is on the record, since
# the unit may lock its own output.
sub set_lock { fcntl $_[0]{record}{file}, $F_SETLKW, my $whole_file = pack 's x30', $_[1] }

sub drain {
    my ($self) = @_;
    for (my $left = 2 * $PIPE_BYTES; $left > 0;) { $left -= $self->pump || last }
}

# A link is not followed, since the folder may belong to the unit's user.
sub open_file {
    my $flags = Sys::O_WRONLY | Sys::O_CREAT | Sys::O_APPEND | Sys::O_NONBLOCK | Sys::O_NOFOLLOW;
    sysopen my $file, $_[0], $flags, 0600 or return undef;
    return $file;
}

# What can't be written is dropped: a full disk must not stall the unit.
sub append {
    my ($path, $chunk, $half) = @_;
    my $file = open_file($path) or return;
    if (-f $file && (-s _) + length $chunk > $half) {
        rename $path, "$path.1" or truncate $file, 0;
        $file = open_file($path) or return;
    }
    syswrite $file, $chunk;
}

1;
