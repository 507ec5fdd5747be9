# One start of a unit: its spec, its state and two flags. src/supervisor/unit-record.ts gives the layout.
package Record;
use strict;

my $MAGIC = "hearth-unit 1\n";
my ($STOP_FLAG, $SLOTS, $SLOT_BYTES, $SPEC) = (16, 512, 1536, 3584);
my %LISTS = map { $_, 1 } qw(arg env group hierarchy setting limit);

# Returns nothing when the unit has no record, and dies when it has one that can't be read.
sub load {
    my ($folder, $name) = @_;
    my $base = "$folder/$name";
    my $file;
    if (!sysopen $file, "$base.unit", Sys::O_RDWR) {
        return undef if $! == Sys::ENOENT;
        die "can't open $base.unit: $!\n";
    }
    sysread $file, my $bytes, -s $file;
    my $spec = parse_spec($bytes) or die "$base.unit is damaged, or from another version of hearth\n";
    my $self = bless { folder => $folder, name => $name, base => $base, file => $file, spec => $spec };
    $self->reload;
    return $self;
}

# The record of one start under systemd. Whoever first learns that systemd took the start puts it in place.
sub load_start {
    my ($folder, $name, $id) = @_;
    Sys::flush($folder) if rename "$folder/$name.pending-$id", "$folder/$name.unit";
    my $self = load($folder, $name);
    return $self && $self->{spec}{id} eq $id ? $self : die "the record of this start of $name is gone\n";
}

# Returns nothing unless $bytes is a whole record.
sub parse_spec {
    my ($bytes) = @_;
    return undef if index($bytes, $MAGIC) != 0 || length $bytes < $SPEC;
    my @words = split /\0/, substr($bytes, $SPEC), -1;
    my %spec = map { $_, [] } keys %LISTS;
    while (my ($key, $value) = splice @words, 0, 2) {
        return \%spec if $key eq 'end';
        if ($LISTS{$key}) { push @{ $spec{$key} }, $value } else { $spec{$key} = $value }
    }
    return undef;
}

sub checksum {
    my $sum = 1;
    $sum = ($sum * 31 + $_) & 0xffffffff for unpack 'C*', $_[0];
    return $sum;
}

sub read_at {
    my ($self, $offset, $length) = @_;
    sysseek $self->{file}, $offset, 0;
    sysread $self->{file}, my $bytes, $length;
    return $bytes;
}

# Takes in what another process has saved.
sub reload {
    my ($self) = @_;
    my @states;
    for my $slot (0, 1) {
        my ($sum, $body) = unpack 'N n/a', $self->read_at($SLOTS + $slot * $SLOT_BYTES, $SLOT_BYTES);
        push @states, { $body =~ /([^\0]*)\0([^\0]*)\0/g } if $sum == checksum($body);
    }
    ($self->{state}) = sort { $b->{serial} <=> $a->{serial} } @states or die "$self->{base}.unit is damaged\n";
}

# Overwrites the older slot, which needs no free space on most filesystems. Where the write fails all
# the same, `unsaved` stays set and a later call stores these changes too.
sub save {
    my ($self, %changes) = @_;
    my $state = $self->{state};
    @$state{ keys %changes } = values %changes;
    $state->{serial}++ unless $self->{unsaved};
    my $body = join '', map { "$_\0" . substr($state->{$_}, 0, 800) . "\0" } keys %$state;
    my $slot = pack 'N n/a', checksum($body), $body;
    sysseek $self->{file}, $SLOTS + $state->{serial} % 2 * $SLOT_BYTES, 0;
    $self->{unsaved} = syswrite($self->{file}, $slot) != length $slot;
    return !$self->{unsaved};
}

# Returns once the state would survive a power cut.
sub commit {
    my ($self, %changes) = @_;
    Sys::poll(200) until $self->save(%changes);
    Sys::call('fdatasync', fileno $self->{file});
}

sub stop_asked { $_[0]->read_at($STOP_FLAG, 1) eq '1' }

sub deleted { (stat $_[0]{file})[3] == 0 }

sub active { $_[0]{state}{phase} ne 'ended' && $_[0]{spec}{boot} eq Sys::boot_id() }

# The records in $folder whose units are active. One that can't be read is passed over.
sub all_active {
    my ($folder) = @_;
    return grep { $_ && $_->active } map { /(.*)\.unit\z/s ? eval { load($folder, "$1") } : () } Sys::entries($folder);
}

1;
