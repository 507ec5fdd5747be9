# shellcheck shell=bash disable=SC2034
# The kit's shell runs its own applets before anything on PATH, so no root filesystem can mislead it.

BUSYBOX=/.hearth/bin/busybox
LOADER="/.hearth/lib/ld.so --inhibit-cache --library-path /.hearth/lib"
SETTINGS=/.hearth/settings
NEWLINE='
'

say() {
  echo "hearth: $*" >/dev/console
}

# Powers off, since another boot would only fail the same way.
fail() {
  echo "hearth: boot failed: $*" >&2
  exec $BUSYBOX poweroff -f
}

# Runs a command in the background. With "&", it and all it starts would ignore SIGINT and SIGQUIT.
spawn() {
  : <("$@" </dev/null >/dev/null 2>&1)
}
