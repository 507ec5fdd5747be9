# shellcheck shell=bash
# The pod network. The whole pod range is on one link, where each node answers ARP for its own pods, so no
# node needs a list of the others. That link is the cluster's Network, or a tunnel to its control plane.

# This shell prefers its own applets, and the links need Debian's program.
IP=$(PATH=/usr/sbin:/usr/bin:/sbin:/bin which ip)

# Sets $address to the one by which the cluster knows this node.
prepare_network() {
  local link=eth0 mtu first=${SUBNET%.*}.1
  read -r address </.hearth/settings/address
  read -r mtu </sys/class/net/eth0/mtu
  echo 1 >/proc/sys/net/ipv4/ip_forward
  if [ -n "$TUNNEL_NETWORK" ]; then
    link=tunnel0 mtu=$TUNNEL_MTU address=$first
    modprobe tun && $IP -batch - <<END || return
tuntap add $link mode tap
address add $address/32 dev $link
link set $link mtu $mtu up
route add $TUNNEL_NETWORK dev $link
END
  fi
  # Until the first pod brings its bridge, this node's own subnet must not be asked for on the link.
  $IP -batch - <<END || return
route add $PODS dev $link
route add unreachable $SUBNET metric 1000
END
  echo 1 >/proc/sys/net/ipv4/conf/$link/proxy_arp
  echo 0 >/proc/sys/net/ipv4/neigh/$link/proxy_delay

  nft -f - <<END || return
table ip hearth {
  chain leaving {
    type nat hook postrouting priority srcnat + 1
    ip saddr $SUBNET ip daddr != $PODS oifname != tunnel0 masquerade
  }
  chain arriving {
    type filter hook input priority filter
    iifname != lo tcp dport 10260 drop
  }
}
END
  mkdir -p /etc/cni/net.d
  cat >/etc/cni/net.d/10-hearth.conflist <<END
{
  "cniVersion": "1.0.0",
  "name": "hearth",
  "plugins": [
    {
      "type": "bridge", "bridge": "cni0", "mtu": $mtu, "isDefaultGateway": true, "hairpinMode": true,
      "ipam": { "type": "host-local", "ranges": [[{ "subnet": "$SUBNET" }]], "dataDir": "/run/cni-addresses" }
    },
    { "type": "portmap", "capabilities": { "portMappings": true } }
  ]
}
END
}

# It signs in as the kubelet, and reads that certificate again whenever it reconnects.
run_tunnel() {
  # shellcheck disable=SC2153 # SERVER is one of the worker's settings.
  local server=${SERVER#https://}
  openvpn --tls-client --pull --dev tunnel0 --dev-type tap --tun-mtu "$TUNNEL_MTU" --persist-tun --nobind \
    --proto udp4 --remote "${server%:*}" "${server#*:}" --connect-retry 1 10 --connect-timeout 10 \
    --ca /etc/kubernetes/ca.crt --cert "$KUBELET_CERTIFICATE" --key "$KUBELET_CERTIFICATE" \
    --verify-x509-name kube-apiserver name --verb 1
}
