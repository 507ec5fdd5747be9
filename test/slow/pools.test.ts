import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { Pools, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isCurrent, isReady, keyOf } from "../../src/api/meta.ts";
import { LABELS } from "../../src/api/names.ts";
import { isUnclaimed } from "../../src/api/pool-members.ts";
import { generateSshSecretData } from "../../src/manager/controllers/virtual-machine/ssh-keys.ts";
import { clientOf } from "../support/client.ts";
import { REPOSITORY } from "../support/installation.ts";
import { machines } from "../support/machines.ts";
import { sharedInstallation } from "../support/suite.ts";

const h = sharedInstallation();
const { when } = machines(() => h);
const pool = (name: string, size: number, spec: object) =>
  h.apply({ kind: "Pool", metadata: { name }, spec: { size, template: { spec: { stopGraceSeconds: 0, ...spec } } } });
const full = (name = "warm") => h.until(Pools, name, (latest) => isReady(latest) && isCurrent(latest));
const members = async (name = "warm") =>
  (await (await h.api()).list(VirtualMachines, { labels: { [LABELS.pool]: name } })).items;
const names = (vms) => vms.map(({ metadata }) => metadata.name).sort();

beforeAll(async () => {
  await h.hearth(["run", "source", "--", "sh", "-c", "echo warm >/dev/shm/memory"]);
  await h.hearth(["snapshot", "source", "warm"]);
  await h.hearth(["delete", "vm", "source"]);
  await pool("warm", 3, { fromSnapshot: "warm", egress: "none", ttlSeconds: 3600 });
  await full();
});

test("a claim gets a running fork under its own name, and every command knows it by that name", async () => {
  const waiting = names(await members());
  const printed = await h.hearth(["run", "job", "--pool", "warm", "--", "sh", "-c", "hostname; cat /dev/shm/memory"]);
  expect(printed).toBe("job\nwarm\n");
  const name = await h.hearth(["get", "vm", "job", "-o", "jsonpath={.metadata.name}"]);
  expect(waiting).toContain(name);
  expect(await h.hearth(["get", "vm"])).toMatch(new RegExp(`${name} .* job `));
  for (const pooled of [[], ["--pool", "warm"]])
    expect((await h.attempt(["run", "job", ...pooled])).stderr).toContain("already exists");
  await h.hearth(["restart", "job"]);
  expect(await h.sh("job", "hostname")).toBe("job");
  await h.hearth(["delete", "vm/job"]);
  await full();
  expect(names(await members())).not.toContain(name);
});

test("a claimer's labels and keys apply, and its TTL counts from the claim", async () => {
  const key = Buffer.from(generateSshSecretData()["client-key.pub"], "base64").toString();
  const hearth = await clientOf(h);
  const [oldest] = (await members())
    .map(({ metadata }) => Date.parse(metadata.creationTimestamp))
    .sort()
    .reverse();
  await expect.poll(() => Date.now() - oldest, { timeout: 20_000 }).toBeGreaterThan(9000);
  const vm = await hearth.run({ pool: "warm", labels: { team: "a" }, sshKeys: [key], spec: { ttlSeconds: 8 } });
  expect(await vm.readFile("/root/.ssh/authorized_keys", "utf8")).toContain(key.split(" ")[1].trim());
  expect((await hearth.list({ team: "a" })).map(({ name }) => name)).toEqual([vm.name]);
  expect(conditionOf((await vm.refresh()).status, "RestartRequired").status).toBe("False");
  await expect.poll(() => hearth.list({ team: "a" }), { timeout: 60_000 }).toEqual([]);
});

test("claims at once each get a VM of their own, and those that find it empty get new ones", async () => {
  await full();
  const waiting = names(await members());
  const hearth = await clientOf(h);
  const vms = await Promise.all(Array.from({ length: 6 }, () => hearth.run({ pool: "warm" })));
  const claimed = names(vms.map(({ object }) => object));
  expect(new Set(claimed).size).toBe(6);
  expect(claimed).toEqual(expect.arrayContaining(waiting));
  for (const vm of vms) {
    expect((await vm.exec(["sh", "-c", "cat /dev/shm/memory; echo used >/dev/shm/memory"])).stdout).toBe("warm\n");
    expect(vm.object.spec.egress).toBe("none");
  }
  await Promise.all(vms.map((vm) => vm.delete()));
});

test("an unclaimed VM can't be used, and a used one can't be put back", async () => {
  const { status } = await full();
  const [waiting] = names(await members());
  expect((await h.attempt(["exec", waiting, "--", "true"])).stderr).toContain("is waiting in its Pool");
  const vm = await (await clientOf(h)).run({ pool: "warm" });
  await vm.exec(["true"]);
  const labels = { [LABELS.pool]: "warm", [LABELS.revision]: status.revision };
  expect(isUnclaimed(await (await h.api()).patch(VirtualMachines, keyOf(vm.object), { metadata: { labels } }))).toBe(
    false,
  );
  await vm.delete();
});

test("a claim that names a missing Credential fails, and says so", async () => {
  await full();
  const claiming = (await clientOf(h)).run({ pool: "warm", spec: { credentials: ["typo"] } });
  await expect(claiming).rejects.toThrow('Credential "typo" does not exist');
});

test("a claimer's egress drops the template's allow-list", async () => {
  await pool("open", 1, { egress: "none", allow: [{ to: "192.0.2.9" }] });
  await full("open");
  const hearth = await clientOf(h);
  const vms = await Promise.all([1, 2].map(() => hearth.run({ pool: "open", spec: { egress: "none" } })));
  expect(vms.map(({ object }) => object.spec.allow)).toEqual([undefined, undefined]);
  await Promise.all([h.hearth(["delete", "pool", "open"]), ...vms.map((vm) => vm.delete())]);
});

test("a name that a manifest has taken as well is refused, not guessed", async () => {
  await full();
  const vm = await (await clientOf(h)).run({ name: "twin", pool: "warm" });
  await h.apply({ kind: "VirtualMachine", metadata: { name: "twin" }, spec: { action: "stop" } });
  expect((await h.attempt(["delete", "vm", "twin"])).stderr).toContain('two VMs go by "twin"');
  await vm.delete();
  await h.hearth(["delete", "vm", "twin"]);
});

test.each([
  [["--pool", "missing"], 'there is no Pool "missing"'],
  [["--pool", "warm", "--memory", "1Gi"], "has the memory of the Pool's template"],
])("run %j says what is wrong", async (flags, cause) => {
  expect((await h.attempt(["run", "wrong", ...flags])).stderr).toContain(cause);
});

test("a changed template replaces the unclaimed VMs, and deleting the Pool leaves only the claimed", async () => {
  const vm = await (await clientOf(h)).run({ name: "kept", pool: "warm" });
  await pool("warm", 1, { memory: "160Mi" });
  await full();
  await expect
    .poll(async () => (await members()).map(({ status }) => status.memory), { timeout: 60_000 })
    .toEqual(["160Mi"]);
  await h.hearth(["delete", "pool", "warm"]);
  expect(names((await (await h.api()).list(VirtualMachines)).items)).toEqual([vm.object.metadata.name]);
  expect(await h.sh("kept", "cat /dev/shm/memory")).toBe("warm");
  await when(vm.object.metadata.name, isReady);
});

test("the example works as its comment says", async () => {
  await h.hearth(["apply", "-f", join(REPOSITORY, "examples/pool.yaml")]);
  await full("sandboxes");
  expect(await h.hearth(["run", "job", "--pool", "sandboxes", "--rm", "--", "hostname"])).toBe("job\n");
  await h.hearth(["delete", "pool", "sandboxes"]);
});

test("a template that can't start says why, and one whose guests end backs off", async () => {
  const failing = (name: string, check) =>
    h.until(Pools, name, ({ status }) => conditionOf(status, "Ready")?.reason === "TemplateFailing" && check(status));
  await pool("lost", 5, { image: "missing" });
  expect((await failing("lost", ({ message }) => message.includes('"missing"'))).status.created).toBe(2);
  await pool("brief", 1, { userData: "#!/bin/sh\npoweroff -f\n" });
  expect((await failing("brief", ({ failures }) => failures >= 2)).status.message).toContain("powered off");
});
