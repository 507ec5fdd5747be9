# The roles that need a unit's lock. Each answers its caller on stdout, with "ok" or the cause of failure.
# A keeper holds the lock, and NAME.wake open for reading, for as long as it lives.
package Claim;
use strict;

my $LOCK_WAIT_MS = 10_000;
my $answered;

sub answer {
    return if $answered++;
    syswrite STDOUT, $_[0];
    Sys::redirect(Sys::null(), 0, 1, 2);
}

# Does $work in a process that is nobody's child, and that holds none of its caller's files.
sub detached {
    my ($work) = @_;
    Sys::call('close', 0 + $_) for grep { $_ > 2 } Sys::entries('/proc/self/fd');
    my $done = eval {
        Sys::call('exit_group', 0) if fork // die "can't make a process: $!\n";
        Sys::call('setsid');
        $work->();
        1;
    };
    answer($done ? 'ok' : $@);
}

sub try_lock {
    my ($folder, $name) = @_;
    my $path = "$folder/$name.lock";
    sysopen my $lock, $path, Sys::O_RDWR | Sys::O_CREAT, 0600 or die "can't open $path: $!\n";
    # A lock on a file that has since been removed excludes nobody.
    return flock($lock, Sys::LOCK_EX | Sys::LOCK_NB) && (stat $lock)[1] == (stat $path)[1] ? $lock : undef;
}

sub active {
    my $record = Record::load(@_);
    return $record && $record->active;
}

# Returns the lock of an absent or ended unit, or nothing once the unit is seen to be active.
sub lock_idle {
    my ($folder, $name) = @_;
    my $deadline = Sys::now() + $LOCK_WAIT_MS;
    until (active($folder, $name)) {
        my $lock = try_lock($folder, $name);
        return active($folder, $name) ? undef : $lock if $lock;
        die "another process holds $folder/$name.lock\n" if Sys::now() > $deadline;
        Sys::poll(2);
    }
    return undef;
}

sub publish {
    my ($folder, $name, $bytes) = @_;
    my $partial = "$folder/$name.new";
    my $file;
    return
        if sysopen($file, $partial, Sys::O_WRONLY | Sys::O_CREAT | Sys::O_TRUNC, 0600)
        && print({$file} $bytes) && close($file)
        && Sys::flush($partial) && rename($partial, "$folder/$name.unit") && Sys::flush($folder);
    my $cause = "$!";
    unlink $partial;
    die "can't write $folder/$name.unit: $cause\n";
}

# Removes the lock last, since it guards the others.
sub remove_files {
    my ($folder, $name) = @_;
    unlink map({ "$folder/.pipes/$name.$_" } qw(out err)), map { "$folder/$name.$_" } qw(new wake unit lock);
}

sub keep { Keeper::keep(@_, sub { answer('ok') }) }

# Starts the unit whose record is on stdin, unless it is active.
sub Role::start {
    my ($folder, $name) = @_;
    detached(sub {
        my $bytes = do { local $/; <STDIN> };
        my $spec  = Record::parse_spec($bytes) // die "the record was cut short\n";
        Cgroup::enter_keepers($spec);
        my $lock = lock_idle($folder, $name) or return;
        my $wake = eval {
            Sys::fifo($_, 0) for Output::fifos({ folder => $folder, name => $name, spec => $spec });
            my $fifo = Sys::fifo("$folder/$name.wake", Sys::O_NONBLOCK);
            publish($folder, $name, $bytes);
            $fifo;
        };
        if (!$wake) {
            remove_files($folder, $name) if !-e "$folder/$name.unit";
            die $@;
        }
        keep(Record::load($folder, $name), $wake);
    });
}

# Becomes the keeper of an active unit that has none.
sub Role::revive {
    my ($folder, $name) = @_;
    detached(sub {
        my $record = Record::load($folder, $name);
        return if !$record || !$record->active;
        Cgroup::enter_keepers($record->{spec});
        my $lock = try_lock($folder, $name) or return;
        $record = Record::load($folder, $name) or return remove_files($folder, $name);
        keep($record, Sys::fifo("$folder/$name.wake", Sys::O_NONBLOCK)) if $record->active;
    });
}

sub Role::remove {
    my ($folder, $name) = @_;
    my $done = eval {
        my $lock = lock_idle($folder, $name) or die "it is still active; stop it first\n";
        remove_files($folder, $name);
        Sys::flush($folder);
        1;
    };
    answer($done ? 'ok' : $@);
}

1;
