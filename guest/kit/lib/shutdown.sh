# shellcheck shell=bash
# Ends a guest whose first process is the kit's.

# Kernel threads and zombies have no program.
others_running() {
  local process
  for process in /proc/[0-9]*; do
    [ "$process" != /proc/1 ] && [ -e "$process/exe" ] && return 0
  done
  return 1
}

# Waits until every other process has ended, for $1 seconds at most.
await_others() {
  local now deadline
  read -r now _ </proc/uptime
  deadline=$((${now%.*} + $1))
  while others_running && [ "${now%.*}" -le $deadline ]; do
    usleep 10000
    read -r now _ </proc/uptime
  done
}

# $1 is poweroff or reboot.
shut_down() {
  trap '' USR1 USR2 TERM INT
  say "$1"
  kill -TERM -1
  # Interactive shells ignore SIGTERM, and a stopped process acts on neither signal.
  kill -HUP -1
  kill -CONT -1
  await_others 5
  kill -KILL -1
  await_others 1
  swapoff -a 2>/dev/null
  umount -a -r -t noproc,sysfs,devtmpfs,devpts,tmpfs,rootfs 2>/dev/null
  exec "$BUSYBOX" "$1" -f
}
