# shellcheck shell=bash
# Applies the VM's settings. Each is read as text, and none is ever evaluated.

MANAGED=" # managed by hearth"

# Makes $2 the lines that hearth manages in file $1, and keeps every other line.
manage_lines() {
  local line before='' kept='' managed=''
  if [ -f "$1" ]; then
    while IFS= read -r line || [ -n "$line" ]; do
      before=$before$line$NEWLINE
      case $line in *"$MANAGED") ;; *) kept=$kept$line$NEWLINE ;; esac
    done <"$1"
  fi
  local IFS=$NEWLINE -
  set -f
  for line in $2; do managed=$managed$line$MANAGED$NEWLINE; done
  [ "$managed$kept" = "$before" ] && return
  if [ -z "$kept" ]; then
    printf %s "$managed" >"$1"
  else
    # A full disk or a power cut must not cost the user's own lines.
    printf %s "$managed$kept" >"$1.hearth" && sync "$1.hearth" && mv "$1.hearth" "$1"
  fi
}

# Makes $2 the one line of file $1. A link there usually leads into /run, which is still empty.
set_line() {
  local line=
  [ -L "$1" ] && rm "$1"
  [ -f "$1" ] && read -r line <"$1"
  [ "$line" = "$2" ] || echo "$2" >"$1"
}

apply_names() {
  local hostname address dns id
  read -r hostname <"$SETTINGS/hostname"
  read -r address <"$SETTINGS/address"
  read -r dns <"$SETTINGS/dns"
  echo "$hostname" >/proc/sys/kernel/hostname
  [ -d /etc ] || mkdir /etc
  set_line /etc/hostname "$hostname"
  [ -f "$SETTINGS/machine-id" ] && read -r id <"$SETTINGS/machine-id" && set_line /etc/machine-id "$id"
  manage_lines /etc/hosts "127.0.0.1 localhost$NEWLINE::1 localhost$NEWLINE$address $hostname"
  [ -f "$SETTINGS/dhcp" ] || set_line /etc/resolv.conf "nameserver $dns"
}

apply_network() {
  local address netmask gateway mtu
  read -r address <"$SETTINGS/address"
  read -r netmask <"$SETTINGS/netmask"
  read -r gateway <"$SETTINGS/gateway"
  read -r mtu <"$SETTINGS/mtu"
  # With IPv6 on, the link would announce itself and ask for routers.
  echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
  ifconfig lo up || return
  if [ -f "$SETTINGS/dhcp" ]; then
    # The host reaches SSH by this second address, whatever the LAN does.
    ifconfig eth0 up && ifconfig eth0:host "$address" netmask "$netmask" || return
    spawn udhcpc -f -i eth0 -A 3 -O mtu -x "hostname:$(cat "$SETTINGS/hostname")" -s /.hearth/lib/lease.sh
    return
  fi
  ifconfig eth0 "$address" netmask "$netmask" mtu "$mtu" up &&
    route add default gw "$gateway"
}

# Sets $home and $shell to root's, after adding what a bare container image lacks for a login.
ensure_root_account() {
  local name='' listed
  [ -f /etc/passwd ] && while IFS=: read -r name _ _ _ _ home shell; do
    [ "$name" = root ] && break
  done </etc/passwd
  if [ "$name" != root ]; then
    home=/root shell=/bin/sh
    [ -s /etc/passwd ] && [ -n "$(tail -c 1 /etc/passwd)" ] && echo >>/etc/passwd
    echo "root:x:0:0:root:$home:$shell" >>/etc/passwd
  fi
  home=${home:-/} shell=${shell:-/bin/sh}
  [ -x /bin/sh ] || { mkdir -p /bin && ln -sf "$BUSYBOX" /bin/sh; }
  if [ ! -x "$shell" ] || [ "${shell##*/}" = nologin ] || [ "${shell##*/}" = false ]; then
    say "root's shell, $shell, allows no login, so it is now /bin/sh"
    shell=/bin/sh
    sed -i '/^root:/s|[^:]*$|/bin/sh|' /etc/passwd
  fi
  # dropbear refuses a shell that is not listed.
  [ -f /etc/shells ] && while read -r listed; do
    [ "$listed" = "$shell" ] && return
  done </etc/shells
  printf '\n%s\n' "$shell" >>/etc/shells
}

apply_keys() {
  local line keys='' file=$SETTINGS/authorized-keys
  [ -d "$IMAGE" ] && file=$SETTINGS/image-authorized-keys
  while IFS= read -r line; do keys=$keys$line$NEWLINE; done <"$file"
  umask 077
  [ -d "$home/.ssh" ] || mkdir -p "$home/.ssh"
  manage_lines "$home/.ssh/authorized_keys" "$keys" || say "$home/.ssh/authorized_keys can't be written"
  umask 022
  [ -d "$IMAGE" ] || return 0
  # dropbear ignores keys that anyone but root could replace, and images often loosen root's home.
  set -- "$home" "$home/.ssh" "$home/.ssh/authorized_keys"
  chown 0 "$@"
  chmod go-w "$@"
}
