# shellcheck shell=bash disable=SC1091,SC2154
# Still the first process, now inside the root filesystem: applies the settings and starts SSH,
# then hands over to the root's own init, or stays as init when it has none.

. /.hearth/lib/common.sh
. /.hearth/lib/settings.sh
. /.hearth/lib/services.sh
. /.hearth/lib/control.sh
. /.hearth/lib/shutdown.sh

export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
ln -s /proc/self/fd/1 /dev/stdout
ln -s /proc/self/fd/2 /dev/stderr

apply_network || fail "the network settings can't be applied"
apply_names
ensure_root_account
apply_keys
spawn serve_ssh

if [ -x /sbin/init ]; then
  # An init may not watch the button itself: systemd leaves that to logind.
  on_power_button /sbin/poweroff
  [ -d /etc/systemd ] && keep_kit_mounted
  await_ssh
  say ready
  exec /sbin/init
fi

# These are the signals that busybox's halt, poweroff and reboot send, and Ctrl-Alt-Del's.
trap 'shut_down poweroff' USR1 USR2
trap 'shut_down reboot' TERM INT
echo 0 >/proc/sys/kernel/ctrl-alt-del
on_power_button kill -USR2 1
await_ssh
say ready
spawn serve_console "$home" "$shell"

# Waiting for one child reaps every orphan too, and a signal's trap interrupts it.
while :; do
  sleep 2147483647 &
  wait $!
done
