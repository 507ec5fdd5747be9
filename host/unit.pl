# The part of hearth's supervisors that has to be small, or needs system calls that Node lacks.
# It uses nothing beyond Debian's perl-base. docs/host-processes.md describes the roles.
#
#   perl /path/to/unit.pl ROLE FOLDER NAME [START-ID]
#
# FOLDER is an absolute path, or one in hexadecimal.
use strict;

my %ROLES = (
    start  => [qw(record output launch cgroup tree process keeper claim)],
    revive => [qw(record output launch cgroup tree process keeper claim)],
    remove => [qw(record claim)],
    warden => [qw(record warden)],
    launch => [qw(record output launch cgroup service)],
    finish => [qw(record output launch cgroup service)],
    copy   => [qw(record output copier)],
);

my ($role, @operands) = @ARGV;
$ROLES{$role} && @operands >= 2 or die "usage: unit.pl ROLE FOLDER NAME [START-ID]\n";
$operands[0] = pack 'H*', $operands[0] if $operands[0] !~ m{\A/};
my $parts = __FILE__ =~ s/\.pl\z//r;
require "$parts/$_.pl" for 'sys', @{ $ROLES{$role} };
umask 077;
chdir '/';
$SIG{PIPE} = $SIG{XFSZ} = 'IGNORE';
Role->can($role)->(@operands);
exit 0;
