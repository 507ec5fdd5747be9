#!/.hearth/bin/busybox sh
# shellcheck shell=bash disable=SC2154
# Applies what udhcpc got from the LAN of an existing bridge.

case $1 in bound | renew) ;; *) exit ;; esac
if ! ip -4 address show dev eth0 | grep -qF "inet $ip/$mask "; then
  ip -4 address flush dev eth0 label eth0
  ip address add "$ip/$mask" broadcast + dev eth0
fi
[ -z "$mtu" ] || ip link set eth0 mtu "$mtu"
[ -z "$router" ] || ip route replace default via "${router%% *}" dev eth0
rm -f /etc/resolv.conf
for server in $dns; do echo "nameserver $server"; done >/etc/resolv.conf
# The host learns the address from this.
arping -q -U -c 1 -I eth0 -s "$ip" "$ip"
