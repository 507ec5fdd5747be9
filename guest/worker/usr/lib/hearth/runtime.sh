# shellcheck shell=bash
# The container runtime. Nothing here knows which node or cluster this is, so a warm Snapshot may hold all of it.

# Keeps a command running, with its output in the system log.
keep() {
  local name=$1
  shift
  while :; do
    "$@" 2>&1 | logger -t "$name"
    echo "hearth: $name ended; logread shows its output"
    sleep 2
  done &
}

await() {
  until test "$@"; do usleep 20000; done
}

prepare_kernel() {
  mount -t cgroup2 none /sys/fs/cgroup &&
    mount --make-rshared / &&
    modprobe -a overlay br_netfilter veth nf_tables nf_conntrack nft_chain_nat nft_masq || return
  [ -s /etc/machine-id ] || tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
}

start_runtime() {
  syslogd -S -C1024
  keep containerd containerd
  keep registry nc -ll -p 10260 -e /usr/lib/hearth/registry
}

await_runtime() {
  await -S /run/containerd/containerd.sock
}

import_images() {
  until tar -c -C /usr/share/hearth/images . | ctr --namespace k8s.io images import - >/dev/null; do sleep 1; done
}
