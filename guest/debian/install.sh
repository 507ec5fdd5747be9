#!/bin/sh
# Runs in the new root, where the essential packages are unpacked but not installed. It installs every package, and
# writes the result to /run/build/root.img. Its arguments are options for mke2fs.
set -eu
export PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive
cd /run/build

# The user namespace has only one uid, so fakeroot remembers each file's owner, and later tells mke2fs.
daemon=$(fakeroot/usr/bin/faked-sysv)
library=$(echo "$PWD"/fakeroot/usr/lib/*/libfakeroot/libfakeroot-sysv.so)
export FAKEROOTKEY="${daemon%:*}" FAKEROOTDONTTRYCHOWN=1 LD_PRELOAD="$library"

install_packages() {
  mkdir -p /var/lib/dpkg
  mkdir -m 1777 /tmp
  : >/var/lib/dpkg/status
  # No package may start its service.
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod 755 /usr/sbin/policy-rc.d
  dpkg --force-unsafe-io --force-depends --install essential/*.deb 2>warnings || fail_with_warnings
  dpkg --force-unsafe-io --force-depends --unpack others/*.deb 2>warnings || fail_with_warnings
  dpkg --force-unsafe-io --configure --pending 2>warnings || fail_with_warnings
  rm /usr/sbin/policy-rc.d
}

# dpkg's errors come among hundreds of warnings about the order of the packages.
fail_with_warnings() {
  grep -m 1 -B 2 -A 1 '^dpkg: error' warnings >&2 || cat warnings >&2
  exit 1
}

configure() {
  cp -R root/. /
  # apt's timers call the mirror, and e2scrub is for LVM.
  systemctl --quiet disable apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service
  # /tmp stays on the disk, where a build has more space than in memory.
  systemctl --quiet mask tmp.mount
  apt-get --quiet=2 check
}

forget_this_build() {
  # With an empty file, unlike a missing one, systemd asks no questions at the first boot.
  : >/etc/machine-id
  rm -f /var/lib/dbus/machine-id /var/lib/systemd/random-seed /var/log/*.log /var/cache/apt/*.bin
  rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old
  # These tell systemd that the caches made from /usr are current.
  touch /etc/.updated /var/.updated
}

write_image() {
  echo "Writing the filesystem"
  contents_mib=$(LD_PRELOAD='' du --summarize --apparent-size --block-size=1M /run/root | cut -f 1)
  files=$(LD_PRELOAD='' du --summarize --inodes /run/root | cut -f 1)
  # Each file wastes up to a block. The rest is for the journal, the inodes and a first boot.
  needed_mib=$((contents_mib * 11 / 10 + files / 256 + 64))
  mke2fs "$@" -i 16384 -d /run/root root.img "$(((needed_mib / 128 + 1) * 128))M"
  e2fsck -f -n root.img
}

install_packages
configure
forget_this_build
write_image "$@"
