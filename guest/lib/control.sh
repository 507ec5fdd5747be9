# shellcheck shell=bash
# How the host asks a guest to shut down.

# Runs the command when the ACPI power button is pressed. A press after this returns is never missed.
on_power_button() {
  local device name
  for device in /sys/class/input/event*; do
    [ -e "$device" ] && read -r name <"$device/device/name" && [ "$name" = "Power Button" ] &&
      spawn after_input_event "$@" 4<"/dev/input/${device##*/}"
  done
}

after_input_event() {
  while dd bs=4096 count=1 <&4; do "$@"; done
}
