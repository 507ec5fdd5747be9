import { createHash } from "node:crypto";
import { chmod, copyFile, mkdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { KUBERNETES_MINOR } from "../../src/api/tenancy.ts";
import type { Setup } from "../../src/cache/setup.ts";
import { exists, listFolder, publish, readText, removeTree } from "../../src/system/files.ts";
import { withLock } from "../../src/system/lock.ts";
import type { Progress } from "../../src/system/progress.ts";
import { run } from "../../src/system/run.ts";
import { ensurePackages } from "./apt.ts";

const BUILD_TOOLS = { mmdebstrap: "mmdebstrap", fakeroot: "fakeroot", uidmap: "newuidmap" };

/** Nothing that hearth brings itself is among them, but for ip, which tests use. */
const PACKAGES =
  "systemd,systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,kmod,procps,libstdc++6,libatomic1,iproute2";

// The host boots the kit's kernel, so it takes that kernel's modules from the tree.
const CUSTOMIZE = `set -e
  cp -r "$TREE/usr/lib/modules" "$1/usr/lib/"
  chroot "$1" sh -ec 'depmod "$(ls /lib/modules)"'
  echo kvm_amd >"$1/etc/modules-load.d/kvm.conf"
  : >"$1/etc/resolv.conf"
  for timer in apt-daily apt-daily-upgrade e2scrub_all fstrim dpkg-db-backup; do
    ln -s /dev/null "$1/etc/systemd/system/$timer.timer"
  done`;

// Copying the tree and programs into a running emulated machine would take minutes.
const PACK = `mkdir root && tar -xf root.tar -C root && install -m 755 node root/usr/local/bin/node
  cache=root/var/cache/hearth && mkdir -p $cache/trees $cache/programs/${KUBERNETES_MINOR}
  cp -r "$TREE" $cache/trees/ && ln -s "trees/$(basename "$TREE")" $cache/tree
  cp "$@" $cache/programs/${KUBERNETES_MINOR}/
  mke2fs -q -t ext4 -O ^resize_inode,meta_bg -d root "$0" 2G`;

/** The raw root filesystem of a test host, whose cache lacks only the boot kit. It is built on first use. */
export async function testHostImage(cache: string, tools: Setup, progress: Progress): Promise<string> {
  const recipe = JSON.stringify([PACKAGES, CUSTOMIZE, PACK, basename(tools.tree), process.version]);
  const folder = join(cache, "test-hosts");
  const image = join(folder, `${createHash("sha256").update(recipe).digest("hex").slice(0, 16)}.img`);
  if (await exists(image)) return image;

  await ensurePackages(BUILD_TOOLS);
  await mkdir(folder, { recursive: true });
  await withLock(join(folder, "lock"), async () => {
    if (await exists(image)) return;
    for (const name of await listFolder(folder)) if (name !== "lock") await removeTree(join(folder, name));
    progress("Building the test host's image");
    const work = join(folder, "work");
    await mkdir(work);
    await publish(image, (partial) => build(tools, work, partial)).finally(() => removeTree(work));
  });
  return image;
}

async function build({ tree, programs }: Setup, work: string, image: string): Promise<void> {
  const { suite, files } = await debianSources();
  const aptSettings = (await run("apt-config", ["dump"])).match(/^Acquire::(Check-|https?::).*/gm) ?? [];
  const env = { TREE: tree, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  const options = [
    "--variant=apt",
    `--include=${PACKAGES}`,
    `--customize-hook=${CUSTOMIZE}`,
    ...aptSettings.map((setting) => `--aptopt=${setting}`),
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=force-unsafe-io",
  ];
  await run("mmdebstrap", [...options, suite, join(work, "root.tar"), ...files], { env });
  await copyFile(process.execPath, join(work, "node"));
  await run("fakeroot", ["sh", "-ec", PACK, image, ...Object.values(programs)], { cwd: work, env });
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
