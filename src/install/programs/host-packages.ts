import { existsSync } from "node:fs";
import { messageOf } from "../../system/errors.ts";
import { isRoot } from "../../system/home.ts";
import { findOvmf } from "../../system/ovmf.ts";
import type { Progress } from "../../system/progress.ts";
import { findProgram, requireProgram, run } from "../../system/run.ts";

export interface HostPackage {
  name: string;
  programs: string[];
  /** For a package that has no program. */
  isPresent?: () => boolean;
  /** What comes of doing without it, where VMs can run without it. */
  without?: string;
}

const USER_MODE = "guests get QEMU's user-mode network";

export const HOST_PACKAGES: HostPackage[] = [
  { name: "qemu-system-x86", programs: ["qemu-system-x86_64"] },
  { name: "qemu-utils", programs: ["qemu-img"] },
  { name: "openssh-client", programs: ["ssh", "ssh-keygen"] },
  { name: "e2fsprogs", programs: ["mke2fs", "debugfs", "e2fsck"] },
  { name: "util-linux", programs: ["flock", "unshare", "nsenter", "setpriv"] },
  { name: "perl-base", programs: ["perl"] },
  { name: "nftables", programs: ["nft"], without: USER_MODE },
  { name: "slirp4netns", programs: ["slirp4netns"], without: USER_MODE },
  { name: "iproute2", programs: ["ip"], without: USER_MODE },
  { name: "dnsmasq-base", programs: ["dnsmasq"], without: "this host can't carry Networks" },
  { name: "skopeo", programs: ["skopeo"], without: "container images can't be imported" },
  {
    name: "ca-certificates",
    programs: [],
    isPresent: () => existsSync("/etc/ssl/certs/ca-certificates.crt") || existsSync("/etc/pki/tls/certs"),
    without: "no registry's certificate is trusted",
  },
  { name: "xz-utils", programs: ["xz"], without: "xz images can't be imported" },
  { name: "zstd", programs: ["zstd"], without: "zstd images can't be imported" },
  { name: "genisoimage", programs: ["genisoimage"], without: "cloud images can't boot" },
  { name: "ovmf", programs: [], isPresent: () => findOvmf() !== undefined, without: "UEFI images can't boot" },
];

/** Only "hearth setup --clusters" installs it. */
export const TUNNEL_PACKAGE: HostPackage = { name: "openvpn", programs: ["openvpn"] };

export function missingPackages(packages: HostPackage[]): HostPackage[] {
  return packages.filter(
    ({ programs, isPresent }) => !programs.every((program) => findProgram(program)) || isPresent?.() === false,
  );
}

export function installCommand(packages: HostPackage[]): string {
  const names = packages.map(({ name }) => name).join(" ");
  return `${isRoot() ? "" : "sudo "}apt-get install --no-install-recommends ${names}`;
}

/** Installs those of `packages` that are missing, where this user may. Only those that nothing can do without must succeed. */
export async function ensurePackages(packages: HostPackage[], progress: Progress): Promise<void> {
  const missing = missingPackages(packages);
  if (missing.length === 0) return;
  const failure = await install(missing, progress).then(() => "their programs are still not on PATH", messageOf);
  const left = missingPackages(missing);
  if (left.every(({ without }) => without)) return;
  const names = left.map(({ name }) => name).join(", ");
  throw new Error(`can't install ${names} (${failure}); run: ${installCommand(left)}`);
}

async function install(packages: HostPackage[], progress: Progress): Promise<void> {
  if (!findProgram("apt-get")) throw new Error("this host has no apt-get");
  if (!isRoot() && !(await hasPasswordlessSudo())) throw new Error("that needs root");
  const names = packages.map(({ name }) => name);
  progress(`Installing ${names.join(", ")}`);
  const attempt = () => aptGet(["install", "--yes", "--no-install-recommends", "--no-remove", ...names]);
  await attempt().catch(async () => {
    // The lists may be absent or old. An update that fails for one source can still have mended that.
    await aptGet(["update"]).catch(() => {});
    await attempt();
  });
}

function aptGet(args: string[]): Promise<string> {
  const command = [
    "DEBIAN_FRONTEND=noninteractive",
    requireProgram("apt-get"),
    "-o",
    "DPkg::Lock::Timeout=300",
    ...args,
  ];
  return isRoot() ? run("env", command) : run("sudo", ["-n", "env", ...command]);
}

async function hasPasswordlessSudo(): Promise<boolean> {
  if (!findProgram("sudo")) return false;
  return run("sudo", ["-n", "true"]).then(
    () => true,
    () => false,
  );
}
