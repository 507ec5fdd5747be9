# shellcheck shell=bash
# What the kit keeps running in a guest.

# dropbear's own listener drops a sixth login under way from one address, and every connection
# comes from the gateway's. So nc listens, and starts a dropbear for each. Each -l adds one to its backlog.
serve_ssh() {
  local backlog=llllllll
  backlog=$backlog$backlog$backlog$backlog
  while :; do
    # shellcheck disable=SC2086
    nc -$backlog$backlog$backlog$backlog -p 22 -e \
      $LOADER /.hearth/bin/dropbear -i -s -m -z -W 1048576 -r "$SETTINGS/host-key"
    sleep 1
  done
}

# The count of sockets in use is cheap to read, where /proc/net/tcp walks a whole hash table.
await_ssh() {
  local protocol count
  while :; do
    while read -r protocol _ count _; do
      [ "$protocol" = TCP6: ] && [ "$count" -gt 0 ] && return
    done </proc/net/sockstat6
    usleep 2000
  done
}

# Takes root's home and shell, a terminal and its type.
serve_console() {
  local terminal=/dev/$3
  export HOME=$1 USER=root LOGNAME=root SHELL=$2 TERM=$4
  cd "$HOME" || cd /
  set -- "$SHELL" -l
  [ -d "$IMAGE" ] && set -- "$BUSYBOX" sh /.hearth/lib/session.sh
  while :; do
    # A session leader's first terminal becomes its controlling one, which gives it job control.
    setsid -c "$@" <>"$terminal" >&0 2>&0 || sleep 1
  done
}

# Otherwise systemd tries to unmount the kit at shutdown, while SSH still runs from it.
keep_kit_mounted() {
  local folder='/run/systemd/system/\x2ehearth.mount.d'
  mkdir -p "$folder" && printf '[Unit]\nDefaultDependencies=no\n' >"$folder/keep.conf"
}
