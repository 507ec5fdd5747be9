# Makes, joins, empties and removes a unit's cgroups, as src/supervisor/builtin/cgroup-plan.ts lays them out.
package Cgroup;
use strict;

# A hierarchy is "VERSION CONTROLLERS FOLDER", where the folder is this installation's own.
sub hierarchies {
    return map { /\A(\d) (\S*) (.*)\z/s; +{ version => $1, controllers => $2, top => $3 } } @{ $_[0]{hierarchy} };
}

sub folders { map { "$_->{top}/$_[0]{cgroup}" } hierarchies($_[0]) }

sub make {
    my ($hierarchy, $path) = @_;
    my $folder = $hierarchy->{top};
    # Runtimes read their own limits, whatever user they run as.
    my $mask = umask 022;
    mkdir $folder;
    for my $part (split m{/}, $path) {
        if ($hierarchy->{version} == 2) {
            Sys::put("$folder/cgroup.subtree_control", "+$_") for split /,/, $hierarchy->{controllers};
        }
        mkdir $folder .= "/$part";
    }
    umask $mask;
    return $folder;
}

# Makes a cgroup, applies settings ("OPTION FILE VALUE") and joins it. Returns the options that failed.
# Limits come first, since v1 refuses one that is below what a cgroup already uses.
sub enter {
    my ($hierarchy, $path, @settings) = @_;
    @settings = map { [ split / /, $_, 3 ] } @settings;
    # On v1, a thread that moves itself is spared a kernel-wide lock that takes milliseconds to get.
    my $door = $hierarchy->{version} == 1 ? 'tasks' : 'cgroup.procs';
    # Another unit's end may remove a shared slice between the steps.
    for (1 .. 5) {
        my $folder = make($hierarchy, $path);
        my @failed = grep { !Sys::put("$folder/$_->[1]", $_->[2]) } @settings;
        return map { $_->[0] } @failed if Sys::put("$folder/$door", '0');
    }
    return map { $_->[0] } @settings;
}

# Takes a keeper out of its caller's cgroups, which may be another unit's.
sub enter_keepers { enter($_, 'keepers') for hierarchies($_[0]) }

# Puts this process under the unit's limits. Returns the options that could not be set. Each setting
# begins with its hierarchy's index, and the option "-" marks one that the host need not have.
sub confine {
    my ($spec) = @_;
    my $index = -1;
    return grep { $_ ne '-' } map {
        $index++;
        enter($_, $spec->{cgroup}, map { /\A$index (.*)/ } @{ $spec->{setting} });
    } hierarchies($spec);
}

# A cgroup and all below it, deepest first.
sub subtree {
    my ($folder) = @_;
    return unless -d $folder;
    return (stat _)[3] == 2 ? $folder : ((map { subtree("$folder/$_") } Sys::entries($folder)), $folder);
}

sub members {
    return map { split ' ', Sys::slurp("$_/cgroup.procs") } map { subtree($_) } folders($_[0]);
}

# Returns false while the kernel still counts a process in one of them.
sub remove {
    my ($spec) = @_;
    my $busy = grep { !rmdir($_) && $! == Sys::EBUSY } map { subtree($_) } folders($spec);
    if ($spec->{cgroup} =~ m{/}) { rmdir s{/[^/]*\z}{}r for folders($spec) }
    return !$busy;
}

sub oom_kills {
    for my $file (map { ("$_/memory.events", "$_/memory.oom_control") } @_) {
        return $1 if Sys::slurp($file) =~ /^oom_kill (\d+)/m;
    }
    return 0;
}

1;
