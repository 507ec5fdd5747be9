import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdir, mkdtemp, readdir, readFile, realpath } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Membership, ownMemberships, removeCgroup } from "../../src/supervisor/builtin/cgroup-place.ts";
import { assetRoot } from "../../src/system/assets.ts";
import { removeTree } from "../../src/system/files.ts";
import { run } from "../../src/system/run.ts";
import { systemdRoot, TEST_USER } from "./systemd-root.ts";
import { until } from "./wait.ts";

export type Account = "root" | "user";

/**
 * Real systemd as PID 1 of namespaces of its own, with loopback as its only network. It needs root.
 * Inside, `node` is on PATH, and this checkout is at its usual path, read-only.
 */
export interface SystemdHost {
  /** A folder that anyone may write to, at the same path inside and out. */
  shared: string;
  /** The command that runs `argv` inside. */
  command(account: Account, argv: string[]): [program: string, args: string[]];
  run(account: Account, ...argv: string[]): Promise<string>;
  /** Shuts down in good order and boots again. The kernel's boot id stays the same. */
  reboot(): Promise<void>;
  /** Leaves no process, mount, cgroup or file. */
  remove(): Promise<void>;
}

const PATH = "/opt/node:/usr/sbin:/usr/bin:/sbin:/bin";

/** Arguments: base, root, shared, checkout, node; then a type, options and folder for each cgroup mount. */
const BOOT = `
set -e
base=$1 root=$2 shared=$3 checkout=$4 node=$5; shift 5
readonly_bind() { mount --bind "$1" "$2"; mount -o remount,bind,ro "$2"; }
mount --bind "$root" "$root"; cd "$root"
mkdir -p usr opt/node old "./$shared" "./$checkout"; touch opt/node/node
readonly_bind "$base/usr" usr; readonly_bind "$node" opt/node/node; readonly_bind "$checkout" "./$checkout"
mount --bind "$shared" "./$shared"
mount -t proc proc proc; readonly_bind proc/sys proc/sys
mount -t sysfs -o ro sysfs sys; mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do touch dev/$device; mount --bind /dev/$device dev/$device; done
[ "$3" = /sys/fs/cgroup ] || { mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup; hybrid=yes; }
while [ $# -gt 0 ]; do
  mkdir -p ".$3"; mount -t "$1" -o "$2" cgroup ".$3"
  for controller in $(basename "$3" | grep , | tr , ' '); do ln -s "$(basename "$3")" sys/fs/cgroup/$controller; done
  shift 3
done
# Read-only, systemd can't mount further hierarchies, which would be the whole kernel's.
[ -z "$hybrid" ] || mount -o remount,ro sys/fs/cgroup
pivot_root . old; umount --lazy old
exec env -i container=other setpriv --bounding-set=-sys_boot,-sys_time,-sys_module,-sys_rawio /lib/systemd/systemd
`;

/** Arguments: the cgroups to join, "--", and a command. */
const JOIN = `while [ "$1" != -- ]; do echo 0 > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@"`;

export async function startSystemd(): Promise<SystemdHost> {
  const base = await systemdRoot();
  const scratch = await realpath(await mkdtemp(join(tmpdir(), "hearth-systemd-")));
  const root = join(scratch, "root");
  const shared = join(scratch, "shared");
  // A new cpuset cgroup takes no process until it is given CPUs, and systemd leaves v1's alone.
  const hierarchies = (await ownMemberships()).filter(({ controllers }) => !controllers.includes("cpuset"));
  const name = `hearth-systemd-${randomBytes(4).toString("hex")}`;
  const cgroups = hierarchies.map(({ folder }) => join(folder, name));
  let outer: ChildProcess | undefined;
  let init = "";

  const command: SystemdHost["command"] = (account, argv) => {
    const { uid, gid, name: user } = TEST_USER;
    const identity = account === "user" ? ["--setuid", `${uid}`, "--setgid", `${gid}`] : [];
    const env = account === "user" ? [`HOME=/home/${user}`, `XDG_RUNTIME_DIR=/run/user/${uid}`] : ["HOME=/root"];
    const enter = ["nsenter", "--all", "--target", init, ...identity, "/usr/bin/env", "-i", `PATH=${PATH}`, ...env];
    // On v1 a cgroup namespace shows only what is below its root, so the command must be there too.
    const visitors = cgroups.filter((_folder, index) => hierarchies[index]?.version === 1);
    return ["/bin/sh", ["-c", JOIN.replace("cgroup.procs", "tasks"), "sh", ...visitors, "--", ...enter, ...argv]];
  };
  const runInside: SystemdHost["run"] = (account, ...argv) => run(...command(account, argv));

  async function boot(): Promise<void> {
    for (const cgroup of cgroups) await mkdir(cgroup);
    const unshare = ["setpriv", "--pdeathsig=KILL", "unshare", "-pmnuiC", "--fork", "--kill-child"];
    const operands = [base, root, shared, assetRoot(), process.execPath, ...hierarchies.flatMap(mountOperands)];
    const child = spawn("/bin/sh", [
      "-c",
      JOIN,
      "sh",
      ...cgroups,
      "--",
      ...unshare,
      "sh",
      "-c",
      BOOT,
      "sh",
      ...operands,
    ]);
    outer = child;
    let said = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        said += chunk;
      });
    }
    await until("systemd to boot", async () => {
      if (child.exitCode !== null) return true;
      init = (await readFile(`/proc/${child.pid}/task/${child.pid}/children`, "utf8")).trim();
      // Until then, the new root is not in place, and a command would run among this machine's own files.
      if ((await readFile(`/proc/${init}/comm`, "utf8")) !== "systemd\n") return false;
      return runInside("root", "systemctl", "is-active", "multi-user.target");
    });
    if (child.exitCode !== null) throw new Error(`systemd did not boot: ${said}`);
  }

  async function halt(signal: number | string): Promise<void> {
    if (outer && outer.exitCode === null && outer.signalCode === null) {
      const ended = once(outer, "exit");
      if (init) process.kill(Number(init), signal);
      else outer.kill("SIGKILL");
      await ended;
    }
    for (const cgroup of cgroups) await until(`${cgroup} to empty`, () => removeCgroup(cgroup));
  }

  async function remove(): Promise<void> {
    await halt("SIGKILL");
    await removeTree(scratch);
  }

  try {
    await mkdir(root, { mode: 0o755 });
    await mkdir(shared);
    await chmod(shared, 0o1777);
    const writable = (await readdir(base)).filter((entry) => entry !== "usr").map((entry) => join(base, entry));
    await run("cp", ["--archive", "--", ...writable, root]);
    await boot();
  } catch (error) {
    await remove();
    throw error;
  }
  return { shared, command, run: runInside, reboot: () => halt(POWER_OFF).then(boot), remove };
}

/** SIGRTMIN+4. */
const POWER_OFF = 38;

function mountOperands({ version, controllers, mount }: Membership): string[] {
  return version === 2 ? ["cgroup2", "rw", mount] : ["cgroup", controllers.join(","), mount];
}

/** Starts the test user's manager, as a login would, and keeps it for later boots. */
export async function startUserManager(host: SystemdHost): Promise<void> {
  await host.run("root", "loginctl", "enable-linger", TEST_USER.name);
  await until("the user's manager", () => host.run("user", "systemctl", "--user", "is-active", "default.target"));
}
