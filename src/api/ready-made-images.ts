// The images that have short names. Each becomes a MachineImage when an administrator first asks for it.

import type { MachineImageSpec } from "./v1alpha1/machine-image.ts";

export interface ReadyMadeImage {
  name: string;
  title: string;
  spec: Pick<MachineImageSpec, "builtin" | "url" | "checksums">;
}

export const READY_MADE_IMAGES: ReadyMadeImage[] = [
  { name: "debian", title: "Debian 13 with systemd, for the boot kit", spec: { builtin: "debian" } },
  almaLinux(9),
  almaLinux(10),
  alpine("3.24", "3.24.1"),
  cloudImage("arch", "Arch Linux", {
    folder: "https://geo.mirror.pkgbuild.com/images/latest",
    file: "Arch-Linux-x86_64-cloudimg.qcow2",
    list: "Arch-Linux-x86_64-cloudimg.qcow2.SHA256",
  }),
  debian(12, "bookworm"),
  debian(13, "trixie"),
  fedora(44, "1.7"),
  rocky(9),
  rocky(10),
  ubuntu("22.04"),
  ubuntu("24.04"),
  ubuntu("26.04"),
];

export function readyMadeImage(name: string): ReadyMadeImage | undefined {
  return READY_MADE_IMAGES.find((image) => image.name === name);
}

/** `list` is the file in `folder` that has the checksum of `file`. */
function cloudImage(
  name: string,
  title: string,
  { folder, file, list }: { folder: string; file: string; list: string },
): ReadyMadeImage {
  return { name, title, spec: { url: `${folder}/${file}`, checksums: `${folder}/${list}` } };
}

function almaLinux(release: number): ReadyMadeImage {
  return cloudImage(`almalinux-${release}`, `AlmaLinux ${release}`, {
    folder: `https://repo.almalinux.org/almalinux/${release}/cloud/x86_64/images`,
    file: `AlmaLinux-${release}-GenericCloud-latest.x86_64.qcow2`,
    list: "CHECKSUM",
  });
}

/** Alpine has no file that stands for a branch's latest version. */
function alpine(branch: string, version: string): ReadyMadeImage {
  const file = `generic_alpine-${version}-x86_64-bios-cloudinit-r0.qcow2`;
  return cloudImage(`alpine-${branch}`, `Alpine Linux ${version}`, {
    folder: `https://dl-cdn.alpinelinux.org/alpine/v${branch}/releases/cloud`,
    file,
    list: `${file}.sha512`,
  });
}

/** The smaller "genericcloud" image lacks the drivers for a display. */
function debian(release: number, codename: string): ReadyMadeImage {
  return cloudImage(`debian-${release}-cloud`, `Debian ${release}, with its own kernel and cloud-init`, {
    folder: `https://cloud.debian.org/images/cloud/${codename}/latest`,
    file: `debian-${release}-generic-amd64.qcow2`,
    list: "SHA512SUMS",
  });
}

/** download.fedoraproject.org may redirect to plain HTTP, over which a list of checksums is refused. */
function fedora(release: number, compose: string): ReadyMadeImage {
  return cloudImage(`fedora-${release}`, `Fedora ${release}`, {
    folder: `https://dl.fedoraproject.org/pub/fedora/linux/releases/${release}/Cloud/x86_64/images`,
    file: `Fedora-Cloud-Base-Generic-${release}-${compose}.x86_64.qcow2`,
    list: `Fedora-Cloud-${release}-${compose}-x86_64-CHECKSUM`,
  });
}

function rocky(release: number): ReadyMadeImage {
  const file = `Rocky-${release}-GenericCloud-Base.latest.x86_64.qcow2`;
  return cloudImage(`rocky-${release}`, `Rocky Linux ${release}`, {
    folder: `https://dl.rockylinux.org/pub/rocky/${release}/images/x86_64`,
    file,
    list: `${file}.CHECKSUM`,
  });
}

function ubuntu(release: string): ReadyMadeImage {
  return cloudImage(`ubuntu-${release}`, `Ubuntu ${release} LTS`, {
    folder: `https://cloud-images.ubuntu.com/releases/${release}/release`,
    file: `ubuntu-${release}-server-cloudimg-amd64.img`,
    list: "SHA256SUMS",
  });
}
