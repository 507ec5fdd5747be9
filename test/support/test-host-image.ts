import { createHash } from "node:crypto";
import { chmod, copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { KitManifest } from "../../src/install/kit/kit.ts";
import { ensurePackages, HOST_PACKAGES } from "../../src/install/programs/host-packages.ts";
import { exists, listFolder, PARTIAL_SUFFIX, publish, readJson, readText, removeTree } from "../../src/system/files.ts";
import { withLock } from "../../src/system/lock.ts";
import type { Progress } from "../../src/system/progress.ts";
import { run } from "../../src/system/run.ts";

const BUILD_TOOLS = [
  { name: "mmdebstrap", programs: ["mmdebstrap"] },
  { name: "fakeroot", programs: ["fakeroot"] },
  { name: "uidmap", programs: ["newuidmap"] },
];

const PACKAGES = [
  ...["systemd", "systemd-sysv", "udev", "dbus", "dbus-user-session", "libpam-systemd", "kmod", "procps"],
  ...["libstdc++6", "libatomic1", ...HOST_PACKAGES.map(({ name }) => name)],
];

// The host boots the kit's kernel, so it takes only the modules from that kernel's package.
const CUSTOMIZE = `set -e
  chroot "$1" sh -ec 'cd /tmp; apt-get download "linux-image-$0"; dpkg-deb -x ./*.deb kernel
    mkdir -p /lib/modules; mv "$(find kernel -type d -name "$0")" /lib/modules/; rm -r kernel ./*.deb; depmod "$0"
  ' "$KERNEL_RELEASE"
  echo kvm_amd >"$1/etc/modules-load.d/kvm.conf"
  : >"$1/etc/resolv.conf"
  for timer in apt-daily apt-daily-upgrade e2scrub_all fstrim dpkg-db-backup; do
    ln -s /dev/null "$1/etc/systemd/system/$timer.timer"
  done`;

const PACK = `mkdir root && tar -xf root.tar -C root && install -m 755 node root/usr/local/bin/node &&
  mke2fs -q -t ext4 -O ^resize_inode,meta_bg -d root "$0" 2G`;

/** The raw root filesystem of a test host that boots on `kit`. It is built on first use. */
export async function testHostImage(cache: string, kit: string, progress: Progress): Promise<string> {
  const manifest = await readJson<KitManifest>(join(kit, "kit.json"));
  if (!manifest) throw new Error(`${kit} is not a boot kit`);
  const recipe = JSON.stringify([PACKAGES, CUSTOMIZE, PACK, manifest.kernelRelease, process.version]);
  const folder = join(cache, "test-hosts");
  const image = join(folder, `${createHash("sha256").update(recipe).digest("hex").slice(0, 16)}.img`);
  if (await exists(image)) return image;

  await ensurePackages(BUILD_TOOLS, progress);
  await mkdir(folder, { recursive: true });
  await withLock(join(folder, "lock"), async () => {
    if (await exists(image)) return;
    for (const name of await listFolder(folder)) if (PARTIAL_SUFFIX.test(name)) await removeTree(join(folder, name));
    progress("Building the test host's image");
    const work = join(folder, "work.partial-0");
    await mkdir(work);
    await publish(image, (partial) => build(manifest.kernelRelease, work, partial)).finally(() => removeTree(work));
  });
  return image;
}

async function build(kernelRelease: string, work: string, image: string): Promise<void> {
  const { suite, files } = await debianSources();
  const aptSettings = (await run("apt-config", ["dump"])).match(/^Acquire::(Check-|https?::).*/gm) ?? [];
  await run(
    "mmdebstrap",
    [
      ...["--variant=apt", `--include=${PACKAGES.join(",")}`, `--customize-hook=${CUSTOMIZE}`],
      ...aptSettings.map((setting) => `--aptopt=${setting}`),
      ...["--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*"],
      ...["--dpkgopt=force-unsafe-io", suite, join(work, "root.tar"), ...files],
    ],
    { env: { KERNEL_RELEASE: kernelRelease } },
  );
  await copyFile(process.execPath, join(work, "node"));
  await run("fakeroot", ["sh", "-c", PACK, image], { cwd: work, env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` } });
  await chmod(image, 0o444);
}

/** The first Debian release that this machine's apt sources name, and the files that name it. */
export async function debianSources(): Promise<{ suite: string; files: string[] }> {
  const parts = (await listFolder("/etc/apt/sources.list.d")).filter((name) => /\.(list|sources)$/.test(name));
  const own = ["/etc/apt/sources.list", ...parts.map((name) => join("/etc/apt/sources.list.d", name))];
  const candidates = process.env.HEARTH_APT_SOURCES ? [process.env.HEARTH_APT_SOURCES] : own;
  const found: { file: string; suite: string }[] = [];
  for (const file of candidates) {
    const suite = /^(?:deb |Suites:)(?:.*\s)?(bookworm|trixie|forky)(?:\s|$)/m.exec((await readText(file)) ?? "")?.[1];
    if (suite) found.push({ file, suite });
  }
  const suite = found[0]?.suite;
  if (!suite) throw new Error("no apt source names Debian 12 or later; set HEARTH_APT_SOURCES to a file that does");
  return { suite, files: found.filter((source) => source.suite === suite).map(({ file }) => file) };
}
