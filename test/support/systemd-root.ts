import { createHash } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { exists, publish } from "../../src/system/files.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { withLock } from "../../src/system/lock.ts";
import { run } from "../../src/system/run.ts";
import { ensurePackages } from "./apt.ts";

export const TEST_USER = { name: "tester", uid: 1500, gid: 1500 };

const PACKAGES = "systemd,dbus,dbus-user-session,libpam-systemd,procps,libstdc++6,libatomic1";
/** These would reach past the namespaces, or wait for hardware. */
const MASKED = ["systemd-sysctl", "systemd-binfmt", "systemd-modules-load", "systemd-random-seed", "console-getty"];
const HOOKS = [
  `chroot "$1" useradd --create-home --uid ${TEST_USER.uid} ${TEST_USER.name}`,
  ...MASKED.map((unit) => `ln -s /dev/null "$1/etc/systemd/system/${unit}.service"`),
  `ln -s /dev/null "$1/etc/systemd/system/proc-sys-fs-binfmt_misc.automount"`,
  `rm -f "$1"/etc/systemd/system/timers.target.wants/*; : > "$1/etc/resolv.conf"`,
];

/** A root filesystem of this machine's own release, with systemd. It is built into the cache on first use. */
export async function systemdRoot(morePackages: string[] = []): Promise<string> {
  const packages = [PACKAGES, ...morePackages].join(",");
  const release = /^VERSION_CODENAME=(.*)$/m.exec(await readFile("/etc/os-release", "utf8"))?.[1] ?? "";
  const recipe = createHash("sha256")
    .update([packages, ...HOOKS].join("\n"))
    .digest("hex");
  const root = join(cacheFolder(), "test", `systemd-${release}-${recipe.slice(0, 8)}`);
  await mkdir(join(cacheFolder(), "test"), { recursive: true });
  await withLock(`${root}.lock`, async () => {
    if (!(await exists(root))) await publish(root, (partial) => build(release, packages, partial));
  });
  return root;
}

async function build(release: string, packages: string, target: string): Promise<void> {
  if (!(await aptSources(release))) await run("apt-get", ["update"]);
  await ensurePackages({ mmdebstrap: "mmdebstrap" });
  const options = [
    "--variant=essential",
    `--include=${packages}`,
    // The machine's apt settings say how its sources are reached.
    ...(await aptSettings()).map((setting) => `--aptopt=${setting}`),
    ...HOOKS.map((hook) => `--customize-hook=${hook}`),
  ];
  // In a mount namespace of its own, an interrupted build leaves no mount behind.
  await run("unshare", ["--mount", "mmdebstrap", ...options, release, target, "-"], {
    input: await aptSources(release),
  });
}

async function aptSources(release: string): Promise<string> {
  const format = ["--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"];
  const lines = await run("apt-get", ["indextargets", ...format, `Release: ${release}`, "Component: main"]);
  return [...new Set(lines.split("\n"))].join("\n").trim();
}

async function aptSettings(): Promise<string[]> {
  return (await run("apt-config", ["dump"])).split("\n").filter((line) => /^Acquire::(Check-|https?::)/.test(line));
}
