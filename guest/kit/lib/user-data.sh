# shellcheck shell=bash disable=SC2154
# Runs the VM's user data, at most once for each instance id.

USER_DATA_RECORDS=/var/lib/hearth/user-data

run_user_data() {
  local script=$SETTINGS/user-data id record line='' status
  read -r id <"$SETTINGS/instance-id"
  record=$USER_DATA_RECORDS/$id
  if [ -f "$record" ]; then
    [ -s "$record" ] || say "user data was cut short on an earlier boot; to run it again, remove $record and reboot"
    return
  fi
  read -r line <"$script"
  case $line in
  '#!'*) has_interpreter "${line#??}" || return ;;
  *)
    say "user data was not run: this image has no cloud-init, so it must be a script that starts with #!"
    return
    ;;
  esac
  # The record is on the disk first, since half a script may not be safe to repeat.
  if ! { mkdir -p $USER_DATA_RECORDS && touch "$record" && sync; }; then
    say "user data was not run: $record can't be written"
    return
  fi
  say "running user data"
  (
    export HOME=$home USER=root LOGNAME=root SHELL=$shell
    cd / && exec_in_image "$script"
  ) >/dev/console 2>&1
  status=$?
  echo $status >"$record"
  sync
  say "user data exited with status $status"
}

# $1 is what follows the #!.
has_interpreter() {
  local -
  set -f
  # shellcheck disable=SC2086
  set -- $1
  [ -f "$1" ] && [ -x "$1" ] && return
  say "user data was not run: this image has no $1 to interpret it"
  return 1
}

# Scripts call systemctl, which fails until systemd listens.
await_systemd() {
  local tries=120
  [ /sbin/init -ef /lib/systemd/systemd ] || return
  while [ ! -S /run/systemd/private ] && [ $((tries -= 1)) -gt 0 ]; do sleep 1; done
}
