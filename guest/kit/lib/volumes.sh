# shellcheck shell=bash
# Gives data disks the names that udev would, and their Volumes' names.

link_volumes() {
  local name serial disk path found
  mkdir -p /dev/disk/by-id /dev/disk/by-volume
  # The third word is where the disk is under a VMM that picks the serials itself.
  while read -r name serial disk; do
    for path in /sys/block/vd*; do
      found=
      read -r found <"$path/serial"
      [ "$found" = "$serial" ] && disk=${path##*/}
    done
    if [ -b "/dev/$disk" ]; then
      ln -s "../../$disk" "/dev/disk/by-id/virtio-$serial"
      ln -s "../../$disk" "/dev/disk/by-volume/$name"
    else
      say "there is no disk for volume $name"
    fi
  done <"$SETTINGS/volumes"
}
