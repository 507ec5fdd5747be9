# shellcheck shell=bash disable=SC2154
# Runs a container image's entrypoint, and stops it at shutdown.

ENTRYPOINT_PID=/.hearth/entrypoint.pid

# Runs the given command with the entrypoint's words added. As in Kubernetes, a command drops the image's Cmd.
with_entrypoint() {
  local program=$SETTINGS/command arguments=$SETTINGS/args
  if [ ! -s "$program" ]; then
    program=$IMAGE/entrypoint
    [ -s "$arguments" ] || arguments=$IMAGE/cmd
  fi
  with_words "$program" with_words "$arguments" "$@"
}

is_init() {
  case $1 in
  /sbin/init | /usr/sbin/init | /lib/systemd/systemd | /usr/lib/systemd/systemd) [ -x "$1" ] ;;
  *) return 1 ;;
  esac
}

run_entrypoint() {
  local status
  # Images count on these from a container runtime.
  ulimit -n 524288 && ulimit -S -n 65536
  echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
  # A pipe, as in a container: images log to /dev/stdout, which must be their user's to open.
  exec 3> >(trap '' TERM HUP && exec cat >/dev/console)
  (with_entrypoint exec_entrypoint >&3 2>&3 3>&-)
  status=$?
  # A child that outlives it may hold the pipe open, so this line goes the same way to come last.
  echo "hearth: the entrypoint exited with status $status" >&3
  exec 3>&-
  : >$ENTRYPOINT_PID
  [ -f "$SETTINGS/power-off-on-exit" ] && [ ! -f $ENTRYPOINT_PID.stopping ] && kill -USR2 1
}

cant_start() {
  echo "hearth: the entrypoint can't start: $2"
  exit "$1"
}

# Becomes the program $1, as the image's User, in its WorkingDir, with its Env.
exec_entrypoint() {
  local account='' uid='' gid='' home=/ pid word
  [ $# -gt 0 ] || cant_start 127 "the image has no Entrypoint or Cmd; give it a command"
  image_word user 0
  find_user "${word%%:*}"
  case $word in *:?*) find_group "${word#*:}" ;; esac
  image_word working-dir /
  cd / && { [ -d "$word" ] || { mkdir -p -- "$word" && chown "$uid:$gid" -- "$word"; }; } && cd -- "$word" ||
    cant_start 126 "its working directory, $word, can't be entered"
  with_words $IMAGE/env with_words "$SETTINGS/env" require_program "$1"
  chown "$uid" /proc/self/fd/1

  # Of busybox's ways to start a program, this one keeps argv[0] and never takes an applet in its place.
  local program=$1
  shift
  if [ -n "$account" ]; then
    set -- start-stop-daemon -S -p /.hearth/none -c "$account:$gid" -x "$program" -- "$@"
  else
    set -- nsenter -F -S "$uid" -G "$gid" $BUSYBOX start-stop-daemon -S -p /.hearth/none -x "$program" -- "$@"
  fi
  read -r pid _ </proc/self/stat
  echo "$pid" >$ENTRYPOINT_PID
  exec_with_env $BUSYBOX setsid "$@"
}

# Becomes the command, with no environment but the image's Env and the settings' on top.
exec_with_env() {
  local hostname
  read -r hostname <"$SETTINGS/hostname"
  set -- $# "$@" "PATH=$DEFAULT_PATH" "HOME=$home" "HOSTNAME=$hostname"
  with_words $IMAGE/env with_words "$SETTINGS/env" exec_rotated "$@"
}

# Takes a count, that many words of a command, and then variables. env wants the variables first.
exec_rotated() {
  local count=$1
  shift
  while [ $((count -= 1)) -ge 0 ]; do
    set -- "$@" "$1"
    shift
  done
  exec $BUSYBOX env -i "$@"
}

# Takes a program, and then the variables among which is the PATH to find it on.
require_program() {
  local program=$1 path=$DEFAULT_PATH variable folder IFS=: -
  shift
  for variable; do
    case $variable in PATH=*) path=${variable#PATH=} ;; esac
  done
  case $program in
  */*) [ -e "$program" ] && return || cant_start 127 "the image has no $program" ;;
  esac
  set -f
  for folder in $path; do [ -f "${folder:-.}/$program" ] && return; done
  cant_start 127 "there is no $program on its PATH, $path"
}

# Sets $uid, $gid, $home and $account from a name or a number. A number needs no account.
find_user() {
  local name id group folder
  while IFS=: read -r name _ id group _ folder _ || [ -n "$name" ]; do
    [ "$name" = "${1:-0}" ] || [ "$id" = "${1:-0}" ] || continue
    account=$name uid=$id gid=$group home=${folder:-/}
    return
  done </etc/passwd
  case $1 in *[!0-9]*) cant_start 126 "its user, $1, is not in /etc/passwd" ;; esac
  uid=$1 gid=0
}

# Sets $gid from a name or a number.
find_group() {
  local name
  gid=$1
  case $1 in *[!0-9]*) ;; *) return ;; esac
  [ -f /etc/group ] && while IFS=: read -r name _ gid _ || [ -n "$name" ]; do
    [ "$name" = "$1" ] && return
  done </etc/group
  cant_start 126 "its group, $1, is not in /etc/group"
}

# Gives the entrypoint its stop signal and its share of the grace, while everything else still runs.
stop_entrypoint() {
  local pid='' seconds word
  trap '' USR1 USR2 TERM INT
  : >$ENTRYPOINT_PID.stopping
  [ -s $ENTRYPOINT_PID ] && read -r pid <$ENTRYPOINT_PID || return
  read -r seconds <"$SETTINGS/stop-seconds"
  image_word stop-signal TERM
  kill "-${word#SIG}" "$pid" 2>/dev/null || kill -TERM "$pid"
  if ! await_entrypoint "$seconds"; then
    say "the entrypoint did not stop in time, so it is killed"
    kill -KILL "-$pid"
    await_entrypoint 1
  fi
  # Other processes may yet use up the grace.
  sync
}

await_entrypoint() {
  local now deadline
  read -r now _ </proc/uptime
  deadline=$((${now%.*} + $1))${now#*.}
  while [ -s $ENTRYPOINT_PID ]; do
    read -r now _ </proc/uptime
    [ "${now%.*}${now#*.}" -lt "$deadline" ] || return
    usleep 20000
  done
}
