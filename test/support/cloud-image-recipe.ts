// What goes into the Debian cloud image that the slow suite boots.

export const PACKAGES = [
  "systemd",
  "systemd-sysv",
  "udev",
  "dbus",
  "kmod",
  "procps",
  "iproute2",
  "e2fsprogs",
  "fdisk",
  "sudo",
  "openssh-server",
  "cloud-init",
  "cloud-guest-utils",
  "busybox-static",
  "grub-pc-bin",
  "grub-efi-amd64-bin",
];

/** The root comes last, so that it can grow. */
export const SECTORS = { biosBoot: 2048, esp: 4096, root: 20_480, end: 2_095_104, disk: 2_097_152 };

const CLOUD_CONFIG = `datasource_list: [NoCloud, None]
system_info: {network: {renderers: [networkd]}}
# These three would each start programs that take many seconds under emulation.
locale: false
grub_dpkg: {enabled: false}
apt_pipelining: os
`;

const GRUB_CONFIG = `linux /boot/vmlinuz root=/dev/vda1 rw console=ttyS0 quiet mitigations=off no_timer_check cryptomgr.notests tsc=reliable noreplace-smp
initrd /boot/initrd
boot
`;

// Debian's own initramfs runs udev, which doubles the time to init.
const INIT = `#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod "$module"; done
until [ -b /dev/vda1 ]; do /busybox usleep 10000; done
/busybox mount -t ext4 /dev/vda1 /root
exec /busybox switch_root /root /sbin/init
`;

/** Runs inside the new root. */
const CUSTOMIZE = `cd /tmp
kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: \\(linux-image-.*\\)/\\1/p')
release=\${kernel#linux-image-}
apt-get download "$kernel"
dpkg-deb -x ./*.deb kernel
mkdir -p /lib/modules /boot/grub initrd/dev initrd/root initrd/modules
mv "$(find kernel -type d -name "$release")" /lib/modules/
mv kernel/boot/vmlinuz-* /boot/vmlinuz
depmod "$release"

order=10
for module in $(modprobe -S "$release" --show-depends -a virtio_pci virtio_blk | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
  order=$((order + 1))
  cp "$module" "initrd/modules/$order-\${module##*/}"
done
cp /bin/busybox initrd/busybox
printf %s "$INIT" >initrd/init
chmod +x initrd/init
(cd initrd && find . | busybox cpio -o -H newc) >/boot/initrd

printf %s "$GRUB_CONFIG" >/boot/grub/grub.cfg
echo 'search --label --set=root root; set prefix=($root)/boot/grub' | tr ';' '\\n' >early.cfg
modules='part_gpt ext2 search normal linux boot'
grub-mkimage -O i386-pc -c early.cfg -p /boot/grub -o /boot/grub/core.img biosdisk $modules
grub-mkimage -O x86_64-efi -c early.cfg -p /boot/grub -o /boot/grub/bootx64.efi $modules
rm -r /tmp/*

printf %s "$CLOUD_CONFIG" >/etc/cloud/cloud.cfg.d/90-test.cfg
echo '/dev/vda1 / ext4 defaults 0 0' >/etc/fstab
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer \\
  dpkg-db-backup.timer ldconfig.service getty@tty1.service getty-static.service systemd-logind.service
rm -f /etc/ssh/ssh_host_* /etc/hostname
: >/etc/machine-id`;

export const HOOK = 'chroot "$1" sh -ec "$CUSTOMIZE" && : >"$1/etc/resolv.conf"';
export const HOOK_ENVIRONMENT = { CUSTOMIZE, INIT, GRUB_CONFIG, CLOUD_CONFIG };

/** Turns root.tar into disk.raw, with no loop device and no mount. */
export const PACK = `mkdir root
tar -xf root.tar -C root
truncate -s ${SECTORS.disk * 512} disk.raw
sfdisk -q disk.raw <<END
label: gpt
disk.raw1: start=${SECTORS.root}, size=${SECTORS.end - SECTORS.root}, type=4F68BCE3-E8CD-4DB1-96E7-FBCAF984B709
disk.raw14: start=${SECTORS.biosBoot}, size=${SECTORS.esp - SECTORS.biosBoot}, type=21686148-6449-6E6F-744E-656564454649
disk.raw15: start=${SECTORS.esp}, size=${SECTORS.root - SECTORS.esp}, type=C12A7328-F81F-11D2-BA4B-00A0C93EC93B
END
mke2fs -q -t ext4 -L root -E offset=${SECTORS.root * 512} -d root disk.raw ${(SECTORS.end - SECTORS.root) / 2}k
mformat -C -i esp.img -T ${SECTORS.root - SECTORS.esp} -h 16 -s 32 ::
mmd -i esp.img ::EFI ::EFI/BOOT
mcopy -i esp.img root/boot/grub/bootx64.efi ::EFI/BOOT/BOOTX64.EFI
dd if=esp.img of=disk.raw seek=${SECTORS.esp} conv=notrunc,sparse status=none
dd if=root/boot/grub/core.img of=disk.raw seek=${SECTORS.biosBoot} conv=notrunc status=none
dd if=root/usr/lib/grub/i386-pc/boot.img of=disk.raw bs=440 count=1 conv=notrunc status=none`;
