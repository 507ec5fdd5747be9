# shellcheck shell=bash
# How the host asks a guest to shut down.

# Runs the command when the ACPI power button is pressed. A press after this returns is never missed.
# Firecracker has no such button, so there the host asks over vsock, until the guest has gone.
on_power_button() {
  local device name
  [ -e /dev/vsock ] && spawn serve_control "$@"
  for device in /sys/class/input/event*; do
    [ -e "$device" ] && read -r name <"$device/device/name" && [ "$name" = "Power Button" ] &&
      spawn after_input_event "$@" 4<"/dev/input/${device##*/}"
  done
}

after_input_event() {
  while dd bs=4096 count=1 <&4; do "$@"; done
}

# A request is one line, "ping" or "poweroff", and its answer is "ok". Only the host gets through.
serve_control() {
  # shellcheck disable=SC2016
  local answer='read -r -t 30 request && case $request in
    ping) echo ok ;;
    poweroff) "$@" </dev/null >/dev/null; echo ok ;;
  esac'
  while :; do
    /.hearth/bin/listen "$BUSYBOX" sh -c "$answer" control "$@"
    sleep 1
  done
}
