#!/bin/sh
# The first process in the build's namespaces. It mounts what dpkg needs, and runs install.sh in the new root.
# Usage: enter.sh BUSYBOX ROOT BUILD [MKE2FS_OPTION...]
set -eu
busybox=$1
root=$2
build=$3
shift 3
umask 022

"$busybox" mkdir -p "$root/dev" "$root/proc" "$root/run"
"$busybox" mount -t tmpfs -o mode=755 run "$root/run"
"$busybox" mkdir "$root/run/build" "$root/run/root"
"$busybox" mount -o bind "$build" "$root/run/build"
# This view has none of the other mounts, and is what goes into the image.
"$busybox" mount -o bind "$root" "$root/run/root"
# Read-only, so that no package's script changes a setting of the host's kernel.
"$busybox" mount -t proc -o ro,nosuid,nodev,noexec proc "$root/proc"
"$busybox" mount -t tmpfs -o mode=755 dev "$root/dev"
for device in null zero full random urandom; do
  : >"$root/dev/$device"
  "$busybox" mount -o bind "/dev/$device" "$root/dev/$device"
done
"$busybox" ln -s /proc/self/fd "$root/dev/fd"

# No exec: packages tell that they are in a chroot by comparing their root with the first process's.
"$busybox" env -i "$busybox" chroot "$root" /bin/sh /run/build/install.sh "$@" || exit
