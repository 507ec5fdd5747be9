# shellcheck shell=bash disable=SC1091
# What the VM's owner asked it to run. A guest that was asked for nothing never reads this.

. /.hearth/lib/user-data.sh
. /.hearth/lib/entrypoint.sh

run_workload() {
  [ -f "$SETTINGS/user-data" ] && run_user_data
  [ -f "$SETTINGS/command" ] && [ ! -f $ENTRYPOINT_PID.stopping ] && run_entrypoint
}

run_user_data_beside_init() {
  await_systemd
  run_user_data
}
