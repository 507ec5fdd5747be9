// Quotas, catalogs and metrics, as a user and an administrator meet them.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { Pools, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { MIB } from "../../src/system/quantity.ts";
import { machines } from "../support/machines.ts";
import { machine, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const { when } = machines(() => h);
const QUICK = { stopGraceSeconds: 0 };
const cells = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => line.split(/ +/));
let asUser: string[];

beforeAll(async () => {
  const kubeconfig = join(h.folder, "user.kubeconfig");
  await writeFile(kubeconfig, await h.hearth(["user", "kubeconfig", "user", "-n", "default"]));
  asUser = ["--kubeconfig", kubeconfig];
});

test("VMs made at once get no more than the quota, which a user can read and can't change", async () => {
  await h.hearth(["kubectl", "create", "quota", "team", "--hard=limits.memory=256Mi,requests.storage=10Gi"]);
  await h.apply(...["a", "b", "c", "d"].map((name) => machine(name, QUICK)));
  const all = async () => (await (await h.api()).list(VirtualMachines)).items;
  const waiting = async () =>
    (await all()).filter(({ status }) => conditionOf(status, "Ready")?.reason === "OverQuota");
  await until("two to run", async () => (await all()).filter(isReady).length === 2, 300_000);
  expect((await waiting()).map(({ status }) => status.message)).toEqual(
    Array(2).fill(
      'it needs 128Mi more limits.memory, and ResourceQuota "team" allows 256Mi, of which 256Mi was in use',
    ),
  );
  expect(cells(await h.hearth(["quota", ...asUser])).slice(1)).toEqual([
    ["cpu", "2", "-", "-"],
    ["limits.memory", "256Mi", "256Mi", "team"],
    ["requests.storage", "2Gi", "10Gi", "team"],
  ]);
  expect((await h.attempt([...asUser, "delete", "quota", "team"])).stderr).toContain("forbidden");

  await h.apply({ kind: "Pool", metadata: { name: "warm" }, spec: { size: 1 } });
  await h.until(Pools, "warm", ({ status }) => conditionOf(status, "Ready")?.reason === "OverQuota");
  await h.hearth(["delete", "pool", "warm"]);
  await h.hearth(["delete", "vm", ...(await all()).filter(isReady).map(({ metadata }) => metadata.name)]);
  await until("the others to run", async () => (await all()).every(isReady), 300_000);
  await h.hearth(["delete", "vm", "--all"]);
});

test("a user is shown the images and Networks that are open to their namespace, and no others", async () => {
  await h.apply(
    { kind: "MachineImage", metadata: { name: "ours" }, spec: { builtin: "starter", namespaces: ["default"] } },
    { kind: "MachineImage", metadata: { name: "theirs" }, spec: { builtin: "starter", namespaces: ["other"] } },
    { kind: "Network", metadata: { name: "ours" }, spec: { cidr: "10.70.0.0/24", egress: "none" } },
    { kind: "Network", metadata: { name: "theirs" }, spec: { cidr: "10.71.0.0/24", namespaces: ["other"] } },
  );
  await h.hearth(["wait", "machineimage/ours", "machineimage/theirs", "--for=condition=Ready", "--timeout=170s"]);
  const images = async () =>
    cells((await h.hearth(["image", "list", ...asUser])).replace(/\nREADY-MADE.*/s, ""))
      .map(([name]) => name)
      .join();
  expect(await images()).toBe("NAME,ours,starter");
  expect(cells(await h.hearth(["network", "list", ...asUser])).slice(1)).toEqual([["ours", "10.70.0.0/24", "none"]]);
  await h.hearth(["delete", "machineimage", "ours"]);
  await until("the list to follow", async () => (await images()) === "NAME,starter");
});

test("each VM's use is served on the port that was set, and shown by hearth top", async () => {
  expect((await h.attempt(["up", "--metrics", "localhost"])).stderr).toContain("--metrics must be PORT");
  await h.hearth(["up", "--metrics", "9400"]);
  await h.hearth(["up"]);
  await h.apply(machine("busy", { ports: [{ guest: 80, host: 8080 }], ...QUICK }));
  await when("busy", isReady);
  const port = await h.island.expose(9400);
  const read = async () => {
    const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    const samples = text.matchAll(/^hearth_vm_(\w+)\{namespace="default",vm="busy",host="local"\} (.*)$/gm);
    return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]));
  };
  const before = await read();
  await h.sh("busy", "mkdir /www; dd if=/dev/urandom of=/www/blob bs=1M count=8; sync; httpd -h /www");
  await (await fetch(`http://127.0.0.1:${await h.island.expose(8080)}/blob`)).arrayBuffer();
  const after = await read();
  const growth = (name: string) => after[name] - before[name];
  expect(growth("cpu_seconds_total")).toBeGreaterThan(0);
  expect(after.memory_resident_bytes).toBeGreaterThan(32 * MIB);
  for (const name of ["disk_used_bytes", "disk_written_bytes_total", "network_sent_bytes_total"])
    expect(growth(name), name).toBeGreaterThan(7 * MIB);
  expect(growth("network_received_bytes_total")).toBeLessThan(MIB);

  const [headings, row] = cells(await h.hearth(["top", ...asUser]));
  expect(headings.slice(0, 5)).toEqual(["NAME", "HOST", "CPU", "MEMORY", "DISK"]);
  expect(row.slice(0, 5).join(" ")).toMatch(/^busy local \d+% \d+Mi [\d.]+Mi$/);
  await h.hearth(["up", "--metrics", "off"]);
  await expect(read()).rejects.toThrow();
});
