// Debian's libvirt with the same QEMU and guest. It is a user's own daemon, which has no cgroups or labels to set up.

import { chmod, mkdir, readdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { ARCHITECTURE } from "../src/system/architecture.ts";
import { exists } from "../src/system/files.ts";
import { cacheFolder, isRoot } from "../src/system/home.ts";
import { requireProgram, run } from "../src/system/run.ts";
import { ensurePackages } from "../test/support/apt.ts";
import type { Installation } from "../test/support/installation.ts";
import { until } from "../test/support/wait.ts";
import type { BareGuest } from "./bare-guest.ts";

const NOBODY = 65_534;
const PACKAGES = {
  "libvirt-daemon": "libvirtd",
  "libvirt-clients": "virsh",
  "libvirt-daemon-driver-qemu": "virt-qemu-run",
};

/** The daemon's user can't enter the home, so it runs the cache's copy of QEMU. */
function domain(folder: string, argv: string[]): string {
  const option = (name: string) => argv[argv.indexOf(name) + 1];
  const mmio = "<address type='virtio-mmio'/>";
  const emulated = option("-accel") !== "kvm";
  const disk = (file: string, format: string, target: string, serial: string, more: string) =>
    `<disk type='file'><driver type='${format}'/><source file='${folder}/${file}'/><target dev='${target}' bus='virtio'/><serial>${serial}</serial>${more}${mmio}</disk>`;
  const base = `<backingStore type='file'><format type='raw'/><source file='${folder}/base0.img'/><backingStore/></backingStore>`;
  return `<domain type='${emulated ? "qemu" : "kvm"}'>
  <name>timed</name><memory unit='KiB'>${Number.parseInt(option("-m"), 10)}</memory><vcpu>1</vcpu>
  <os><type arch='x86_64' machine='microvm'>hvm</type>
    <kernel>${folder}/vmlinux</kernel><initrd>${folder}/initrd</initrd><cmdline>${option("-append")}</cmdline></os>
  <features><acpi/></features><cpu mode='maximum'/>
  <devices><emulator>${join(cacheFolder(), "tree/bin", basename(argv[0]))}</emulator>
    ${disk("disk0.img", "qcow2", "vda", "root", base)}${disk("settings.img", "raw", "vdb", "settings", "<readonly/>")}
    <interface type='user'><model type='virtio'/>${mmio}</interface>
    <rng model='virtio'><backend model='builtin'/>${mmio}</rng>
    <serial type='file'><source path='${folder}/console.log'/></serial>
    <controller type='usb' model='none'/><memballoon model='none'/>
  </devices>
</domain>`;
}

/** libvirt has QEMU load every module, and QEMU aborts on those of the host's own, other version. */
async function withoutHostModules(): Promise<string[]> {
  const modules = `/usr/lib/${ARCHITECTURE.triplet}/qemu`;
  if (!isRoot() || !(await exists(modules))) return [];
  return ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', modules];
}

export async function startLibvirt(h: Installation, guest: BareGuest) {
  await ensurePackages(PACKAGES);
  const home = join(h.folder, "libvirt");
  await mkdir(join(home, ".config/libvirt"), { recursive: true });
  await writeFile(join(home, ".config/libvirt/qemu.conf"), 'stdio_handler = "file"\n');
  const give = async (path: string) => isRoot() && run("chown", ["-R", `${NOBODY}:${NOBODY}`, path]);
  await give(home);
  const asUser = isRoot() ? ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];
  const env = {
    HOME: home,
    XDG_RUNTIME_DIR: home,
    XDG_CONFIG_HOME: `${home}/.config`,
    XDG_CACHE_HOME: home,
    LIBVIRT_AUTOSTART: "0",
  };
  const daemon = h.beginInside([...(await withoutHostModules()), ...asUser, requireProgram("libvirtd")], { env });
  async function virsh(...args: string[]): Promise<void> {
    const { status, stderr } = await h.beginInside([...asUser, "virsh", "--connect", "qemu:///session", ...args], {
      env,
    }).ended;
    if (status !== 0) throw new Error(stderr);
  }
  await until(
    "libvirt to start",
    async () => (await exists(join(home, "libvirt/libvirt-sock"))) && virsh("list").then(() => true),
  );
  return {
    /** How long `virsh create` takes, which returns once the VMM runs. `afterwards` gets the console's log. */
    async create(afterwards?: (log: string) => Promise<unknown>): Promise<number> {
      const folder = await guest.prepare("libvirt/guest", "1G");
      await writeFile(join(folder, "domain.xml"), domain(folder, guest.argv("")));
      for (const name of await readdir(folder)) await chmod(join(folder, name), 0o755);
      await give(folder);
      const startedAt = performance.now();
      await virsh("create", join(folder, "domain.xml"));
      const taken = performance.now() - startedAt;
      await Promise.resolve(afterwards?.(join(folder, "console.log"))).finally(() => virsh("destroy", "timed"));
      return taken;
    },
    async stop(): Promise<void> {
      daemon.child.kill();
      await daemon.ended;
    },
  };
}
