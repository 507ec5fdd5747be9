# Replaces keepers that die. It is a unit itself, so its own keeper replaces it.
package Warden;
use strict;

my ($IN_MOVED_TO, $IN_DELETE) = (0x80, 0x200);
my ($FIRST_RETRY_MS, $SLOW_RETRY_MS, $BLIND_SCAN_MS) = (50, 800, 2000);

# A descriptor that is readable when a record is published or removed, or nothing when the user has no watches left.
sub watch_folder {
    my $folder = "$_[0]";
    my $fd = Sys::call('inotify_init1', Sys::O_NONBLOCK | Sys::O_CLOEXEC);
    return $fd >= 0 && Sys::call('inotify_add_watch', $fd, $folder, $IN_MOVED_TO | $IN_DELETE) >= 0 ? $fd : undef;
}

# A FIFO's writing end can only be opened while it has a reader, and polls as an error once it has none.
sub tie_to_keeper {
    sysopen my $wake, "$_[0].wake", Sys::O_WRONLY | Sys::O_NONBLOCK or return undef;
    return $wake;
}

sub revive {
    my ($record) = @_;
    my $pid = fork // return;
    if ($pid == 0) {
        Sys::redirect(Sys::null(), 1, 2);
        # In hearth's own tree, $^X is the loader.
        my $perl = $ENV{HEARTH_OWN_PERL} // $^X;
        exec {$perl} $perl, $record->{spec}{program}, 'revive', @$record{qw(folder name)};
        Sys::call('exit_group', 127);
    }
    waitpid $pid, 0;
}

# Ends when its own record has gone, as when the whole folder is deleted.
sub Role::warden {
    my ($folder, $own_name) = @_;
    my $published = watch_folder($folder);
    my (%ties, $retry_ms, $next_revival);
    while (-e "$folder/$own_name.unit") {
        my @orphans;
        for my $name (map { /(.*)\.unit\z/s } Sys::entries($folder)) {
            next if $ties{$name} //= tie_to_keeper("$folder/$name");
            delete $ties{$name};
            my $record = eval { Record::load($folder, $name) };
            push @orphans, $record if $record && $record->active;
        }
        if (@orphans && Sys::now() >= $next_revival) {
            # Keepers that die as fast as they come are tried ever more slowly.
            $retry_ms *= 2 if $retry_ms < $SLOW_RETRY_MS;
            $retry_ms = $FIRST_RETRY_MS if Sys::now() > $next_revival + $SLOW_RETRY_MS;
            $next_revival = Sys::now() + $retry_ms;
            revive($_) for @orphans;
        }
        my $timeout = @orphans ? $next_revival - Sys::now() : defined $published ? undef : $BLIND_SCAN_MS;
        undef @orphans;
        my $ready = Sys::poll($timeout, $published // (), map { fileno $_ } values %ties);
        Sys::discard($published) if defined $published;
        delete @ties{ grep { $ready->{ fileno $ties{$_} } } keys %ties };
    }
}

1;
