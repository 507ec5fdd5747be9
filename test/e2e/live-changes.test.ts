// Edits of a VM that runs. One guest takes them all, and its boot id shows that it never restarted.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { conditionOf, isCurrent, isReady } from "../../src/api/meta.ts";
import { run } from "../../src/system/run.ts";
import { machines } from "../support/machines.ts";
import { sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const vms = machines(() => h);
const set = (...args) => h.hearth(["set", "live", ...args]);
const asRoot = async (vm, line) => (await h.hearth(["exec", `root@${vm}`, "--", "sh", "-c", line])).trim();
const sh = (line) => asRoot("live", line);
const mebibytes = async (vm, path) => Number(await asRoot(vm, `df -m ${path} | awk 'END { print $2 }'`));
const memoryMiB = async () => Number(await sh("awk '/MemTotal/ { print $2 }' /proc/meminfo")) / 1024;
const specOf = async (name) => (await vms.when(name, () => true)).spec;

async function get(port) {
  const response = await fetch(`http://127.0.0.1:${await h.island.expose(port)}/page`);
  return (await response.text()).trim();
}

let bootID: string;

beforeAll(async () => {
  await Promise.all(["first", "later"].map((name) => h.hearth(["volume", "create", name, "--size", "64Mi"])));
  const size = ["--memory", "160Mi", "--max-memory", "512Mi", "--max-cpus", "2"];
  await h.hearth(["run", "live", ...size, "-v", "first:/first"]);
  bootID = await sh("echo page >/srv/page; httpd -p 80 -h /srv; cat /proc/sys/kernel/random/boot_id");
});

test("publishes and closes ports, and refuses one that is taken", async () => {
  await set("-p", "80");
  expect(await set("-p", "18080:80")).toContain("127.0.0.1:18080 -> 80/tcp");
  expect(await get(18080)).toBe("page");
  const [chosen] = (await vms.when("live", isReady)).status.ports;
  await set("--unpublish", "18080:80");
  expect((await vms.when("live", isReady)).status.ports).toEqual([chosen]);
  expect(await get(chosen.host)).toBe("page");
  await expect(get(18080)).rejects.toThrow();

  const before = await specOf("live");
  const taken = (await vms.when("live", isReady)).status.agent.port;
  const refused = await h.attempt(["set", "live", "-p", `${taken}:81`]);
  expect(refused.stderr).toContain(`VM "live" was not changed: TCP port ${taken} on 127.0.0.1 is in use`);
  expect(await specOf("live")).toEqual(before);
});

test("changes memory and CPUs within the maximum, and holds the VMM to them", async () => {
  const limitMiB = async () => {
    const { pid } = (await vms.runOf(await vms.when("live", isReady))).status.runtime;
    const [, version1, path] = /^\d+:(memory)?:(.*\.unit)$/m.exec(await readFile(`/proc/${pid}/cgroup`, "utf8"));
    const file = version1 ? join("memory", path, "memory.limit_in_bytes") : join(path, "memory.max");
    return Number(await readFile(join("/sys/fs/cgroup", file), "utf8")) / 2 ** 20;
  };
  const [small, smallLimit] = [await memoryMiB(), await limitMiB()];
  expect(small).toBeLessThan(160);
  expect(await sh("nproc")).toBe("1");

  await set("--memory", "384Mi", "--cpus", "2");
  expect((await memoryMiB()) - small).toBe(224);
  expect((await limitMiB()) - smallLimit).toBe(224);
  expect(await sh("nproc")).toBe("2");
  expect((await vms.when("live", isReady)).status).toMatchObject({ cpus: 2, memory: "384Mi" });

  await set("--memory", "160Mi", "--cpus", "1");
  expect([await memoryMiB(), await limitMiB(), await sh("nproc")]).toEqual([small, smallLimit, "1"]);
  expect(await set("--memory", "1Gi")).toContain("needs a restart: memory changed");
  await set("--memory", "160Mi");
  expect((await h.attempt(["set", "live", "--cpus", "255"])).stderr).toContain(
    "was not changed: its next start would fail",
  );
});

test("refuses growth past the quota, and changes nothing", async () => {
  await h.apply({
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: { name: "q" },
    spec: { hard: { memory: "200Mi" } },
  });
  const refused = await h.attempt(["set", "live", "--memory", "300Mi", "--volume", "later"]);
  expect(refused.stderr).toMatch(/was not changed: .*quota/i);
  expect(await specOf("live")).toMatchObject({ memory: "160Mi", volumes: ["first"] });
  await h.hearth(["delete", "resourcequota", "q"]);
});

test("attaches, formats and mounts a Volume, and grows it and the root with their filesystems", async () => {
  await set("--volume", "later:/later");
  expect(await sh("ls -A /later; echo kept >/later/file; ls /dev/disk/by-id")).toBe("virtio-first\nvirtio-later");
  await set("--disk", "3Gi");
  expect(await mebibytes("live", "/")).toBeGreaterThan(2800);
  for (const name of ["first", "later"]) {
    await h.hearth(["volume", "grow", name, "--size", "256Mi"]);
    expect(await mebibytes("live", `/${name}`)).toBeGreaterThan(200);
  }
  expect((await h.attempt(["set", "live", "--disk", "2Gi"])).stderr).toContain("can only grow");
});

test("keeps a Volume that the guest uses, and frees one that it does not for another VM", async () => {
  const pid = await sh("cd /first; echo mine >file; setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $!");
  expect((await h.attempt(["set", "live", "--detach", "first"])).stderr).toContain("/first is in use");
  expect(await sh(`cat /first/file; kill ${pid}`)).toBe("mine");

  await set("--detach", "first");
  expect(await sh("ls /dev/disk/by-volume; ls /first")).toBe("later");
  expect(await h.hearth(["run", "other", "--rm", "-v", "first:/mnt:ro", "--", "cat", "/mnt/file"])).toBe("mine\n");
  await h.until(Volumes, "first", ({ status }) => !status.holder);
});

test("puts a mount back on top of one that is made above it", async () => {
  await set("--volume", "later:/outer/inner");
  await set("--volume", "first:/outer");
  expect(await sh("cat /outer/file /outer/inner/file")).toBe("mine\nkept");
  await set("--detach", "first", "--unmount", "/outer/inner");
});

test("makes a user, and gives and takes keys", async () => {
  const key = join(h.folder, "key");
  await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "given-later", "-f", key]);
  await set("--sudo-user", "dev", "--ssh-key", `${key}.pub`);
  expect(await h.hearth(["ssh", "live", "--", "sh", "-c", "id -un; pwd"])).toBe("dev\n/home/dev\n");
  const holders = "grep -l given-later /root/.ssh/authorized_keys /home/dev/.ssh/authorized_keys | wc -l";
  expect(await sh(holders)).toBe("2");
  await set("--remove-keys");
  expect(await sh(holders)).toBe("0");
  expect((await h.attempt(["set", "live", "--sudo-user", "twin"])).stderr).toContain("uid 1000 belongs to dev");
  expect(await sh("cat /etc/sudoers.d/hearth")).toMatch(/^dev ALL/);
});

test("loads a kernel module when it is first needed", async () => {
  const overlay = "mkdir -p /tmp/a /tmp/b /tmp/c; mount -t overlay -o lowerdir=/tmp/a:/tmp/b none /tmp/c";
  expect(
    await sh(`grep -c overlay /proc/modules; ${overlay}; modprobe dummy; grep -c '^overlay\\|^dummy' /proc/modules`),
  ).toBe("0\n2");
});

test("pauses, forks and rolls back with the disks that it was given while it ran", async () => {
  await h.hearth(["pause", "live"]);
  expect(await set("--volume", "first:/again")).toContain("gets the edit when it resumes");
  await h.hearth(["resume", "live"]);
  await vms.when("live", (vm) => isCurrent(vm) && conditionOf(vm.status, "Applied")?.status === "True");
  expect(await sh("cat /later/file /again/file /proc/sys/kernel/random/boot_id")).toBe(`kept\nmine\n${bootID}`);

  await h.hearth(["snapshot", "live", "good"]);
  const fork = (await h.hearth(["fork", "snapshot/good"])).trim();
  expect(await asRoot(fork, "echo 3 >/proc/sys/vm/drop_caches; cat /later/file /again/file")).toBe("kept\nmine");
  await h.hearth(["restart", fork]);
  expect(await asRoot(fork, "cat /later/file /again/file")).toBe("kept\nmine");

  await sh("rm /later/file");
  await vms.edit("live", { user: null });
  await set("--unmount", "/again");
  await h.hearth(["rollback", "live", "good"]);
  expect(await sh("echo 3 >/proc/sys/vm/drop_caches; cat /later/file")).toBe("kept");
  await until(
    "the edits since the Snapshot",
    async () => (await sh("cat /etc/sudoers.d/* /home/dev/.ssh/*; ls /again")) === "",
  );
  const [{ host }] = (await h.until(VirtualMachines, "live", isReady)).status.ports;
  expect(await until("its server", () => get(host))).toBe("page");
});
