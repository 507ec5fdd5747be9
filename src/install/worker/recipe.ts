import { KUBERNETES_MINOR } from "../../api/tenancy.ts";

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
  "openvpn",
  "ca-certificates",
];

/** With the tree and the files in worker/, this names an image. Raise `revision` when the code makes a different one. */
export const RECIPE = {
  revision: 2,
  kubernetes: KUBERNETES_MINOR,
  packages: WORKER_PACKAGES,
  root: { sizeMiB: 640, journalMiB: 16, inodes: 40_960 },
};
