// What the tree holds. Raise REVISION when the code in this folder makes a different tree from the same packages.

import { createHash } from "node:crypto";
import { ARCHITECTURE } from "../../system/architecture.ts";

const REVISION = 1;

/** This package is empty, and depends on the package of the current kernel. */
export const KERNEL_METAPACKAGE = `linux-image-cloud-${ARCHITECTURE.debian}`;

/** Each package, with those of its programs that hearth runs on the host. Their libraries come with them. */
export const PACKAGES: Record<string, string[]> = {
  [ARCHITECTURE.qemuPackage]: [`qemu-system-${ARCHITECTURE.kernel}`],
  "qemu-system-common": [],
  "qemu-system-data": [],
  "qemu-utils": ["qemu-img"],
  libiscsi7: [],
  seabios: [],
  ovmf: [],
  "etcd-server": ["etcd", "etcdutl"],
  "etcd-client": ["etcdctl"],
  "openssh-client": ["ssh"],
  "libnss-wrapper": [],
  coreutils: ["chmod", "cp", "mkfifo", "rm", "sleep", "tee", "true"],
  "util-linux": ["fallocate", "flock", "nsenter", "setpriv", "unshare"],
  mount: ["umount"],
  iproute2: ["bridge", "ip"],
  nftables: ["nft"],
  slirp4netns: ["slirp4netns"],
  "dnsmasq-base": ["dnsmasq"],
  "wireguard-go": ["wireguard-go"],
  "wireguard-tools": ["wg"],
  openvpn: ["openvpn"],
  e2fsprogs: ["debugfs", "e2fsck", "mke2fs"],
  genisoimage: ["genisoimage"],
  skopeo: ["skopeo"],
  restic: ["restic"],
  tar: ["tar"],
  gzip: ["gzip"],
  "xz-utils": ["xz"],
  zstd: ["zstd"],
  lz4: ["lz4"],
  virtiofsd: ["virtiofsd"],
  kmod: ["depmod"],
  "busybox-static": [],
  "dropbear-bin": [],
  "openssh-sftp-server": [],
  rsync: [],
};

/** These come without their libraries. QEMU's iSCSI driver shares its package with drivers that need all of Ceph. */
export const BARE_PACKAGES = ["qemu-block-extra"];

/** The toolchain that builds hearth-native. Its programs are static. */
export const GO_PACKAGES = ["golang-1.24-go", "golang-1.24-src"];
export const GO_ROOT = "usr/lib/go-1.24";

export const PROGRAMS = Object.values(PACKAGES).flat();

/** Large files that hearth never uses. */
const UNUSED = [
  /^usr\/bin\/(qemu-system-(i386|x86_64-microvm)|qemu-storage-daemon|qemu-io|qemu-nbd)$/,
  new RegExp(`^usr/lib/${ARCHITECTURE.triplet}/(gconv/|qemu/block-(?!iscsi))`),
  /^usr\/share\/(ovmf\/|OVMF\/(?!OVMF_(CODE|VARS)_4M\.fd))/,
  /^usr\/share\/qemu\/(openbios|opensbi|skiboot|slof|hppa|s390|u-boot|palcode|pnv|npcm)/,
];

export function isUnused(path: string): boolean {
  return UNUSED.some((pattern) => pattern.test(path));
}

export const RECIPE_ID = shortDigest([REVISION, PACKAGES, BARE_PACKAGES, UNUSED.map(String)]);

export function shortDigest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 12);
}

export const WORKER_PACKAGES = [
  "containerd",
  "runc",
  "containernetworking-plugins",
  "catatonit",
  "busybox-static",
  "iproute2",
  "iptables",
  "nftables",
  "netbase",
  "mount",
  "util-linux",
  "e2fsprogs",
  "openvpn",
  "ca-certificates",
];
