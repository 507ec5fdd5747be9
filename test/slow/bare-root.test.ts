// An ordinary user on a host that has only Node, a shell and coreutils.
import { chmod, chown, cp, mkdir, mkdtemp, realpath } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { removeTree } from "../../src/system/files.ts";
import { cacheFolder, isRoot } from "../../src/system/home.ts";
import { run } from "../../src/system/run.ts";
import { attempt } from "../support/command.ts";
import { REPOSITORY } from "../support/installation.ts";

/** It is in no /etc/passwd. */
const USER = 4321;
/** The namespaces end all that is left when the script does. */
const ENTER = `mount -t proc none "$0/proc" && mount -t tmpfs -o mode=755 none "$0/dev" && mkdir "$0/dev/net"
  for device in null:3 zero:5 urandom:9; do mknod -m 666 "$0/dev/\${device%:*}" c 1 "\${device#*:}"; done
  mknod -m "$TUN_MODE" "$0/dev/net/tun" c 10 200
  ip link set lo up && mount --bind -o ro "$CACHE" "$0/cache" && mount --rbind "$0" "$0" && cd "$0" && pivot_root . private/old
  exec /usr/bin/chroot --userspec=${USER}:${USER} --groups= / env -i PATH=/usr/bin:/bin HOME=/home HEARTH_CACHE=/cache sh -c "$1"`;

describe.runIf(isRoot())("a root with no package manager, QEMU or Perl", () => {
  let root: string;

  beforeAll(async () => {
    root = await mkdtemp(join(tmpdir(), "hearth-bare-"));
    await chmod(root, 0o755);
    for (const folder of ["usr/bin", "proc", "dev", "etc", "run", "cache", "tmp", "home"])
      await mkdir(join(root, folder), { recursive: true });
    // The old root goes where the user can't look. Were it left on top of the new one, no user namespace could be made.
    await mkdir(join(root, "private/old"), { recursive: true, mode: 0o700 });
    await chmod(join(root, "tmp"), 0o1777);
    await chown(join(root, "home"), USER, USER);
    const programs = {
      "usr/bin/node": process.execPath,
      "bin/sh": "/bin/sh",
      "usr/bin/env": "/usr/bin/env",
      "usr/bin/chroot": "/usr/sbin/chroot",
    };
    for (const [target, source] of Object.entries(programs)) {
      const libraries = (await run("ldd", [source])).match(/\/\S+/g) ?? [];
      for (const [to, from] of [[target, source], ...libraries.map((path) => [path, path])]) {
        await mkdir(dirname(join(root, to)), { recursive: true });
        await cp(await realpath(from), join(root, to));
      }
    }
    await cp(join(REPOSITORY, "dist"), join(root, "hearth"), { recursive: true });
  });
  afterAll(() => removeTree(root));

  function inside(script: string, tunMode: string) {
    const line = `hearth() { node /hearth/hearth.js "$@"; }; set -e; hearth up; ${script}; hearth down --purge`;
    const unshare = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"];
    return attempt([...unshare, "sh", "-ec", ENTER, root, line], { env: { CACHE: cacheFolder(), TUN_MODE: tunMode } });
  }

  test("runs a guest on a private network, and forks it", async () => {
    const script = "hearth run a -- uname -n; hearth fork a; hearth ssh a-1 -- uname -n; hearth doctor";
    const { status, stdout, stderr } = await inside(script, "666");
    expect(status, stderr).toBe(0);
    expect(stdout).toMatch(/^a\na-1\na-1$/m);
    expect(stdout).toMatch(/^ok +guest network/m);
  });

  test("without taps, up and run say so, and even egress all does not reach the host's loopback", async () => {
    const port = `node -p 'require("/home/.local/state/hearth/home.json").ports.agentHealth'`;
    const call = `printf 'GET / HTTP/1.0\\r\\n\\r\\n' | timeout 5 nc 10.0.2.2 $(${port}) || echo unreachable`;
    const { status, stdout, stderr } = await inside(`hearth run a --egress all -- sh -c "${call}"`, "600");
    expect(status, stderr).toBe(0);
    expect(stderr).toMatch(/Warning: guests have no way out of this host: .*\/dev\/net\/tun/);
    expect(stderr).toMatch(/Warning: the guest has no way out of its host/);
    expect(stdout).toMatch(/^unreachable$/m);
    expect(stdout).not.toContain("HTTP/");
  });
});
