import { createHash } from "node:crypto";
import { chmod, mkdir, open } from "node:fs/promises";
import { join } from "node:path";
import { exists, publish, removeTree } from "../../src/system/files.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { withLock } from "../../src/system/lock.ts";
import { run } from "../../src/system/run.ts";
import { ensurePackages } from "./apt.ts";
import { HOOK, HOOK_ENVIRONMENT, PACK, PACKAGES, SECTORS } from "./cloud-image-recipe.ts";
import { debianSources } from "./test-host-image.ts";

const BUILD_TOOLS = {
  mmdebstrap: "mmdebstrap",
  fakeroot: "fakeroot",
  uidmap: "newuidmap",
  fdisk: "sfdisk",
  mtools: "mformat",
  e2fsprogs: "mke2fs",
  "qemu-utils": "qemu-img",
};

/** A Debian qcow2 with systemd, sshd and cloud-init, which boots by BIOS or UEFI. It is built on first use. */
export async function cloudImage(): Promise<string> {
  const digest = createHash("sha256").update(JSON.stringify([PACKAGES, HOOK, HOOK_ENVIRONMENT, PACK]));
  const folder = join(cacheFolder(), "cloud-images");
  const image = join(folder, `${digest.digest("hex").slice(0, 16)}.qcow2`);
  await mkdir(folder, { recursive: true });
  await withLock(join(folder, "lock"), async () => {
    if (await exists(image)) return;
    await ensurePackages(BUILD_TOOLS);
    const work = join(folder, "work");
    await removeTree(work);
    await mkdir(work);
    await build(work, image).finally(() => removeTree(work));
  });
  return image;
}

async function build(work: string, image: string): Promise<void> {
  const { suite, files } = await debianSources();
  const apt = (await run("apt-config", ["dump"])).match(/^Acquire::(Check-|https?::).*/gm) ?? [];
  const dpkg = ["force-unsafe-io", ...["doc", "man", "locale"].map((name) => `path-exclude=/usr/share/${name}/*`)];
  const options = [
    "--variant=apt",
    `--include=${PACKAGES.join(",")}`,
    `--customize-hook=${HOOK}`,
    ...apt.map((option) => `--aptopt=${option}`),
    ...dpkg.map((option) => `--dpkgopt=${option}`),
  ];
  await run("mmdebstrap", [...options, suite, join(work, "root.tar"), ...files], { env: HOOK_ENVIRONMENT });
  await run("fakeroot", ["sh", "-ec", PACK], { cwd: work, env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` } });
  const disk = join(work, "disk.raw");
  await linkGrub(disk);
  await publish(image, async (partial) => {
    await run("qemu-img", ["convert", "-f", "raw", "-O", "qcow2", disk, partial]);
    await chmod(partial, 0o444);
  });
}

/** Tells the boot sector where GRUB's core starts, and the core's first sector where the rest is. */
async function linkGrub(disk: string): Promise<void> {
  const pointers = [
    { offset: 0x5c, sector: SECTORS.biosBoot },
    { offset: SECTORS.biosBoot * 512 + 0x1f4, sector: SECTORS.biosBoot + 1 },
  ];
  const file = await open(disk, "r+");
  try {
    for (const { offset, sector } of pointers) await file.write(BigUint64Array.of(BigInt(sector)), 0, 8, offset);
  } finally {
    await file.close();
  }
}
