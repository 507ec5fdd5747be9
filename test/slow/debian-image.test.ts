// The image "debian": its build from the mirror, and a guest on it.
import { chmod, mkdtemp, readdir, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { VirtualMachines } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { debianFolder } from "../../src/guest/debian/image.ts";
import { removeTree } from "../../src/system/files.ts";
import { cacheFolder, isRoot } from "../../src/system/home.ts";
import { run } from "../../src/system/run.ts";
import { attempt, succeed } from "../support/command.ts";
import { copyDebianMirror } from "../support/debian-copy.ts";
import { HEARTH, type Installation, startInstallation } from "../support/installation.ts";
import { seedCache } from "../support/seeded-cache.ts";

const SETUP = [...HEARTH, "setup", "--debian"];
/** Each file's mode, uid and gid. */
const OWNERS = {
  "/etc/passwd": "644 0 0",
  "/etc/shadow": "640 0 42",
  "/etc/locale.conf": "644 0 0",
  "/root": "700 0 0",
  "/tmp": "1777 0 0",
  "/usr/bin": "755 0 0",
  "/usr/bin/chage": "2755 0 42",
  "/usr/bin/sudo": "4755 0 0",
  "/var/mail": "2775 0 8",
};

const folders: string[] = [];
afterAll(() => Promise.all(folders.map(removeTree)));

async function newFolder(): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "hearth-debian-"));
  folders.push(folder);
  await chmod(folder, 0o755);
  return folder;
}

/** A cache with all but the Debian image. */
async function newCache(): Promise<string> {
  const cache = await newFolder();
  await seedCache(cache);
  await symlink(join(cacheFolder(), "programs"), join(cache, "programs"));
  await succeed([...HEARTH, "setup"], { env: { HEARTH_CACHE: cache } });
  return cache;
}

describe("a guest", () => {
  let h: Installation;
  const sh = async (line: string) => (await h.hearth(["exec", "dev", "--", "sh", "-ec", line])).trim();

  beforeAll(async () => {
    const env = { HEARTH_CACHE: await newCache(), HEARTH_APT_SOURCES: await copyDebianMirror(await newFolder()) };
    h = await startInstallation({ env });
  });
  afterAll(() => h?.destroy());

  test("starts from an image that is built on first use, with its progress shown", async () => {
    const { status, stderr } = await h.attempt(["run", "dev", "--image", "debian", "--egress", "none"]);
    expect(stderr).toMatch(/^debian: Installing \d+ Debian packages \(\d+%\)$/m);
    expect(status).toBe(0);
  });

  test("runs systemd with no failed unit, and with no timer or socket for the network", async () => {
    expect(await sh("systemctl is-system-running --wait || systemctl --failed")).toBe("running");
    expect(await sh("systemctl is-active dbus systemd-logind systemd-udevd")).toBe("active\nactive\nactive");
    expect(await sh("systemctl list-timers --no-legend | grep -o '[a-z-]*[.]timer' | sort")).toBe(
      "dpkg-db-backup.timer\nfstrim.timer\nsystemd-tmpfiles-clean.timer",
    );
    expect(await sh("ss -Htuna | awk '{ print $2, $5 }' | grep -v '^LISTEN .*:22$' || true")).toBe("");
  });

  test("has 1Gi of memory, room on its disk, and a locale", async () => {
    expect((await h.until(VirtualMachines, "dev", isReady)).status?.memory).toBe("1Gi");
    expect(Number(await sh("df --output=avail --block-size=1M /tmp | tail -n 1"))).toBeGreaterThan(7000);
    expect(await sh("bash -lc 'locale charmap'")).toBe("UTF-8");
  });

  test("has the files that dpkg knows of, with their owners, and apt installs more", async () => {
    expect(await sh("dpkg --audit; dpkg --verify")).toBe("");
    expect(await sh(`stat -c '%a %u %g' ${Object.keys(OWNERS).join(" ")}`)).toBe(Object.values(OWNERS).join("\n"));
    const control =
      "Package: mine\\nVersion: 1\\nArchitecture: all\\nDepends: git\\nMaintainer: me\\nDescription: mine\\n";
    await sh(`mkdir -p /tmp/mine/DEBIAN; printf '${control}' >/tmp/mine/DEBIAN/control; dpkg-deb --build /tmp/mine`);
    expect(await sh("apt-get install --yes /tmp/mine.deb")).toContain("Setting up mine");
    expect(await sh("apt-get update --print-uris | grep -o 'dists/[a-z-]*/InRelease' | LC_ALL=C sort")).toBe(
      "dists/trixie-security/InRelease\ndists/trixie/InRelease",
    );
    await sh("test -s $(sed -n 's/^Signed-By: //p' /etc/apt/sources.list.d/debian.sources | uniq)");
  });

  test("lets an ordinary user use sudo", async () => {
    await sh("useradd -m ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann");
    expect(await h.hearth(["exec", "dev", "-u", "ann", "--", "sudo", "id", "-u"])).toBe("0\n");
  });

  test("has a root shell on its console, and shuts down through systemd", async () => {
    await expect.poll(() => h.hearth(["logs", "dev"]), { timeout: 120_000 }).toContain("root@dev:~#");
    await h.hearth(["stop", "dev"]);
    expect(await h.hearth(["logs", "dev"])).toContain("Power down");
  });
});

describe.runIf(isRoot())("an ordinary user's build", () => {
  const asUser = ["setpriv", "--reuid=1500", "--regid=1500", "--clear-groups"];
  let cache: string;
  let env: Record<string, string>;

  beforeAll(async () => {
    cache = await newCache();
    env = { HEARTH_CACHE: cache, HEARTH_HOME: join(cache, "home"), HOME: cache };
    await run("chown", ["-R", "-P", "-h", "1500:1500", cache]);
  });

  test("says so where user namespaces are denied, and leaves nothing", async () => {
    // The limit is that of a new user namespace, and not the machine's.
    const denied = [
      "unshare",
      "--map-root-user",
      "sh",
      "-c",
      'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"',
    ];
    const { stderr } = await attempt([...asUser, ...denied, "sh", ...SETUP], { env });
    expect(stderr).toContain("is built in a user namespace, which this machine denies");
    expect(await readdir(debianFolder(cache))).toEqual([]);
  });

  test("has the same owners under any umask, and no identity", async () => {
    await succeed([...asUser, "sh", "-c", 'umask 077 && exec "$@"', "sh", ...SETUP], { env });
    const [image = "", ...others] = await readdir(debianFolder(cache));
    expect(others).toEqual([]);
    const debugfs = (request: string) => run("debugfs", ["-R", request, join(debianFolder(cache), image)]);
    for (const [path, expected] of Object.entries(OWNERS)) {
      const found = /Mode: +0(\d+).*?User: +(\d+) +Group: +(\d+)/s.exec(await debugfs(`stat ${path}`));
      expect(`${path} ${found?.slice(1).join(" ")}`).toBe(`${path} ${expected}`);
    }
    expect(await debugfs("stat /etc/machine-id")).toMatch(/Size: 0\n/);
    expect(await debugfs("cat /etc/shadow")).toMatch(/^root:\*:/m);
  });
});
