# shellcheck shell=bash disable=SC1091
# How the host asks a guest to shut down, to flush its disks, to set its clock, or to take a new identity.

# Runs the command when the ACPI power button is pressed. A press after this returns is never missed.
# Firecracker has no such button, so there the host asks over vsock, until the guest has gone.
on_power_button() {
  local device name
  if [ -e /dev/vsock ]; then spawn serve_vsock "$@"; else spawn serve_serial "$@"; fi
  for device in /sys/class/input/event*; do
    [ -e "$device" ] && read -r name <"$device/device/name" && [ "$name" = "Power Button" ] &&
      spawn after_input_event "$@" 4<"/dev/input/${device##*/}"
  done
}

after_input_event() {
  while dd bs=4096 count=1 <&4; do "$@"; done
}

# Answers the line in $request and $argument. Only the host gets through. The command is the power button's.
answer() {
  case $request in
    ping) echo ok ;;
    poweroff) "$@" </dev/null >/dev/null; echo ok ;;
    # It comes before a snapshot, so that each fork finds the terminal quiet and the script read.
    hello) { [ ! -t 0 ] || stty -echo; } && load_identity && echo forkable ;;
    sync) sync && echo synced ;;
    clock) renew "$argument" </dev/null >/dev/null && echo set || echo refused ;;
    identity) load_identity && take_identity "$argument" </dev/null >/dev/null && echo renewed || echo refused ;;
  esac
}

# Sets the clock and reseeds the kernel's generator. $1 is the input of the renew program, as printf's escapes.
renew() {
  # shellcheck disable=SC2059
  printf "$1" >/.hearth/renewal && /.hearth/bin/renew </.hearth/renewal && : >/.hearth/renewal
}

load_identity() {
  type take_identity >/dev/null || . /.hearth/lib/identity.sh
}

serve_vsock() {
  # shellcheck disable=SC2016
  local once='. /.hearth/lib/common.sh; . /.hearth/lib/control.sh; read -r -t 30 request argument && answer "$@"'
  while :; do
    /.hearth/bin/listen "$BUSYBOX" sh -c "$once" control "$@"
    sleep 1
  done
}

serve_serial() {
  while read -r request argument; do answer "$@"; done <>/dev/ttyS1 >&0
}
