# Copies one unit's output under systemd. It is a service of its own, so that it is outside the unit's
# limits and is restarted without the unit.
package Copier;
use strict;

sub Role::copy {
    my $record = Record::load_start(@_);
    my $output = Output::attach($record);
    # Tells the launcher that the FIFOs are open.
    flock $record->{file}, Sys::LOCK_SH;
    for (;;) {
        Sys::poll(undef, $output->fds);
        # Once the record has been replaced, what comes is a later start's output.
        return if (stat $record->{file})[3] == 0;
        $output->pump;
    }
}

1;
