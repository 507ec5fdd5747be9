# shellcheck shell=bash disable=SC1091,SC2154
# Makes a guest that was restored from a snapshot into a machine of its own. Its settings disk is already the new one.

. /.hearth/lib/image.sh
. /.hearth/lib/settings.sh

read_network() {
  local name value
  network=
  for name in address netmask gateway mtu; do
    read -r value <"$SETTINGS/$name"
    network="$network $value"
  done
}

# Whether some line of file $1 contains the first line of file $2.
holds() {
  local line wanted
  read -r wanted <"$2" || return
  while IFS= read -r line; do
    case $line in *"$wanted"*) return 0 ;; esac
  done <"$1"
  return 1
}

# $1 is for renew. Each step is safe to repeat.
take_identity() {
  local mac disk network applied=
  renew "$1" || return
  [ -f /.hearth/network ] || { read_network && echo "$network" >/.hearth/network; }
  IFS= read -r applied </.hearth/network
  read -r disk </.hearth/settings-disk
  cd "$SETTINGS" && cpio -iu <"/dev/$disk" 2>/dev/null || return

  read -r mac <"$SETTINGS/mac"
  ifconfig eth0 hw ether "$mac" || return
  read_network
  if [ "$network" != "$applied" ]; then
    ifconfig eth0 0.0.0.0 && apply_network || return
    echo "$network" >/.hearth/network
  fi
  apply_names
  ensure_root_account
  apply_keys
  # A boot goes on past a root that is full or read-only, but here the source's would still be in force.
  holds /etc/machine-id "$SETTINGS/machine-id" && holds "$home/.ssh/authorized_keys" "$SETTINGS/authorized-keys"
}
