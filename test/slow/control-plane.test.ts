// The embedded control plane under strain: a full store, stopped components, revoked users and interrupted backups.
import { once } from "node:events";
import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Events, VirtualMachines } from "../../src/api/kinds.ts";
import { keyFor } from "../../src/api/meta.ts";
import { COMPONENTS } from "../../src/system/home.ts";
import { boot, machine, remove, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation({ env: { HEARTH_ETCD_QUOTA: "64Mi", HEARTH_WATCHDOG_SECONDS: "10" } });
const QUICK = { stopGraceSeconds: 0 };
const bulk = (round: number) => `#!/bin/sh\n# ${round} ${"x".repeat(190_000)}`;
const healthy = () => until("hearth to be ready", async () => (await h.attempt(["status"])).status === 0, 180_000);

test("revoking a user ends open sessions and old kubeconfigs for good", async () => {
  const kubeconfig = async (file: string) => {
    const text = await h.hearth(["user", "kubeconfig", "ci", "-n", "team"]);
    // As PowerShell's redirection saves it.
    await writeFile(join(h.folder, file), `\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le");
    return ["--kubeconfig", join(h.folder, file)];
  };
  const old = await kubeconfig("old");
  const second = await kubeconfig("second");
  await h.hearth([...old, "run", "job"]);
  const session = h.begin([...second, "ssh", "job", "--", "sh", "-c", "echo begun; sleep 600"]);
  await once(session.child.stdout, "data");
  expect(await h.hearth(["user", "list"])).toMatch(/^ci +team /m);

  const watching = h.begin([...old, "kubectl", "get", "secrets", "--watch", "-o", "name"]);
  await once(watching.child.stdout, "data");

  await h.hearth(["user", "revoke", "ci"]);
  expect((await session.ended).stderr).toContain("your access has ended");
  await h.hearth(["kubectl", "create", "secret", "generic", "later", "-n", "team"]);
  expect((await watching.ended).stdout).not.toContain("later");
  const fresh = await kubeconfig("fresh");
  expect(await h.hearth([...fresh, "ssh", "job", "--", "hostname"])).toBe("job\n");
  for (const revoked of [old, second])
    await expect(h.hearth([...revoked, "ssh", "job", "--", "true"])).rejects.toThrow(/forbidden/);
  await h.hearth([...fresh, "delete", "vm", "job"]);
});

test("a bad setting is refused before anything restarts", async () => {
  const agent = await h.pidOf("agent");
  await expect(h.hearth(["up"], { env: { HEARTH_WATCHDOG_SECONDS: "30s" } })).rejects.toThrow(/must be a whole number/);
  expect(await h.pidOf("agent")).toBe(agent);
});

test("a backup that is killed leaves no copy of the keys", async () => {
  const etcd = await h.pidOf("etcd");
  const scratch = async () => (await readdir(h.home.root)).filter((name) => name.includes(".partial-"));
  // This etcdctl never ends, so the backup is caught half way.
  const stalling = join(h.folder, "etcdctl");
  await writeFile(stalling, '#!/bin/sh\nfor last; do :; done; echo secret >"$last"; exec sleep 600\n', { mode: 0o755 });
  const backup = h.begin(["backup", join(h.folder, "backup")], { env: { HEARTH_ETCDCTL: stalling } });
  await until("its snapshot", async () => (await readdir(join(h.home.root, (await scratch())[0]))).length > 0);
  backup.child.kill("SIGKILL");
  await until("its folder to go", async () => (await scratch()).length === 0);
  expect(await h.pidOf("etcd")).toBe(etcd);
});

test("an export that is cut says why", async () => {
  await h.hearth(["run", "large", "--", "sh", "-c", "head -c 32000000 /dev/zero | tr '\\0' x >/root/file"]);
  await h.hearth(["stop", "large"]);
  const exporting = h.begin(["export", "large", "-"]);
  await once(exporting.child.stdout, "data");
  exporting.child.stdout.pause();
  process.kill(await h.pidOf("agent"), "SIGKILL");
  exporting.child.stdout.resume();
  expect((await exporting.ended).stderr).toContain('the export of VM "large" was cut short: the agent of host "local"');
  await healthy();
  await remove(h, "large");
});

test("a process in a crash loop gets a Warning", async () => {
  const spec = { exec: "/bin/false", restartPolicy: "Always" };
  await h.apply({ kind: "HostProcess", metadata: { name: "looping", namespace: "host-local" }, spec });
  const api = await h.api();
  const warned = ({ type, reason, involvedObject }) =>
    type === "Warning" && reason === "BackOff" && involvedObject.name === "looping";
  await until("a Warning", async () => (await api.list(Events, { namespace: "host-local" })).items.some(warned));
  await h.hearth(["delete", "hostprocess", "looping", "-n", "host-local"]);
});

test("each component that is stopped is replaced, and the guest runs on", async () => {
  await boot(h, { steady: QUICK });
  const bootID = await h.sh("steady", "cat /proc/sys/kernel/random/boot_id");
  const pids = await Promise.all(COMPONENTS.map((component) => h.pidOf(component)));
  for (const pid of pids) process.kill(pid, "SIGSTOP");
  for (const [index, component] of COMPONENTS.entries()) {
    await until(
      `another ${component}`,
      async () => ![undefined, pids[index]].includes(await h.pidOf(component)),
      180_000,
    );
  }
  await healthy();
  expect(await h.sh("steady", "cat /proc/sys/kernel/random/boot_id")).toBe(bootID);
  await remove(h, "steady");
});

test("a store that rewrites have filled is named, and recovers; so does hearth up", async () => {
  await h.apply(machine("busy", { action: "stop" }));
  const api = await h.api();
  const rewrite = (round: number) =>
    api.patch(VirtualMachines, keyFor("busy", "default"), { spec: { userData: bulk(round) } });
  async function fill() {
    for (let round = 0; round < 2000; round++) {
      const error = await rewrite(round).then(
        () => undefined,
        (thrown) => thrown,
      );
      if (error) return expect(error.message).toContain("database space exceeded");
    }
    throw new Error("it never filled");
  }
  // The manager would compact it long before.
  await h.hearth(["up"], { env: { HEARTH_WATCHDOG_SECONDS: "0" } });
  for (const recover of [(manager) => process.kill(manager, "SIGCONT"), () => h.hearth(["up"])]) {
    const manager = await h.pidOf("manager");
    process.kill(manager, "SIGSTOP");
    await fill();
    expect(await h.attempt(["status"])).toMatchObject({ status: 1, stderr: expect.stringContaining("etcd is full") });
    await recover(manager);
    await healthy();
    await rewrite(-1);
  }
});

test("a namespace that holds its share of the store takes no more, and others go on", async () => {
  const api = await h.api();
  await h.hearth(["kubectl", "create", "namespace", "greedy"]);
  const create = (name: string, namespace: string) =>
    api.create(VirtualMachines, { metadata: { name, namespace }, spec: { action: "stop", userData: bulk(0) } });
  // A share is an eighth of 64Mi.
  for (let index = 0; index < 50; index++) await create(`big-${index}`, "greedy").catch(() => {});
  const grow = (note: string) =>
    api.patch(VirtualMachines, keyFor("big-0", "greedy"), { metadata: { annotations: { note } } });
  let bytes = 4096;
  const isRefused = () =>
    grow("x".repeat(bytes++)).then(
      () => false,
      (error) => error.message.includes("its whole share"),
    );
  await until("a refusal", isRefused, 120_000);
  await expect(create("more", "greedy")).rejects.toThrow("its whole share");
  await grow("small");
  await create("modest", "default");

  await h.hearth(["delete", "vm", "--all", "-n", "greedy"]);
  await until("room again", () => create("more", "greedy"), 120_000);
});

test("a store that live objects fill refuses new ones, and still deletes", async () => {
  const api = await h.api();
  const namespaces = Array.from({ length: 8 }, (_, index) => `filler-${index}`);
  for (const name of namespaces) await h.hearth(["kubectl", "create", "namespace", name]);
  const create = (index: number) =>
    api.create(VirtualMachines, {
      metadata: { name: `big-${index}`, namespace: namespaces[index % namespaces.length] },
      spec: { action: "stop", userData: bulk(index) },
    });
  let index = 0;
  await until(
    "a refusal",
    () =>
      create(index++).then(
        () => false,
        (error) => error.message.includes("the store is full"),
      ),
    300_000,
  );
  expect((await h.attempt(["status"])).stderr).toContain("takes no new objects");
  for (const name of namespaces) await h.hearth(["delete", "vm", "--all", "-n", name]);
  await until("room again", () => create(index++), 120_000);
});
