# shellcheck shell=bash disable=SC1091,SC2154
# Still the first process, now inside the root filesystem: applies the settings and starts SSH,
# then hands over to the root's own init, or stays as init when it has none.

. /.hearth/lib/common.sh
. /.hearth/lib/image.sh
. /.hearth/lib/settings.sh
. /.hearth/lib/services.sh
. /.hearth/lib/control.sh
. /.hearth/lib/shutdown.sh

export PATH=$DEFAULT_PATH
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
ln -s /proc/self/fd/1 /dev/stdout
ln -s /proc/self/fd/2 /dev/stderr
[ -d /.hearth/run ] && cp -a /.hearth/run/. /run && rm -r /.hearth/run

apply_network || fail "the network settings can't be applied"
apply_names
ensure_root_account
apply_keys
[ -f "$SETTINGS/volumes" ] && . /.hearth/lib/volumes.sh && link_volumes
spawn serve_ssh

has_workload=false
[ -f "$SETTINGS/user-data" ] || [ -f "$SETTINGS/command" ] && . /.hearth/lib/workload.sh && has_workload=true

# An entrypoint runs in place of the root's init, as in a container, unless it is that init.
wants_own_init() {
  if [ -f "$SETTINGS/command" ]; then with_entrypoint is_init; else has_own_init; fi
}

# SSH holds port 22 before anything of the root's starts, so an sshd there can't take it.
if wants_own_init; then
  # An init may not watch the button itself: systemd leaves that to logind.
  on_power_button /sbin/poweroff
  [ -d /etc/systemd ] && keep_kit_mounted
  await_ssh
  say ready
  [ -f "$SETTINGS/user-data" ] && spawn run_user_data_beside_init
  [ -f "$SETTINGS/command" ] && with_entrypoint exec_with_env
  exec /sbin/init
fi

stop() {
  $has_workload && stop_entrypoint
  shut_down "$1"
}

# These are the signals that busybox's halt, poweroff and reboot send, and Ctrl-Alt-Del's.
trap 'stop poweroff' USR1 USR2
trap 'stop reboot' TERM INT
echo 0 >/proc/sys/kernel/ctrl-alt-del
on_power_button kill -USR2 1
await_ssh
say ready
$has_workload && spawn run_workload
spawn serve_console "$home" "$shell" ttyS0 vt100
read -r consoles </sys/class/tty/console/active
case $consoles in *tty0*) spawn serve_console "$home" "$shell" tty1 linux ;; esac

# Waiting for one child reaps every orphan too, and a signal's trap interrupts it.
while :; do
  sleep 2147483647 &
  wait $!
done
