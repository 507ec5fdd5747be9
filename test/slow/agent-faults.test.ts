// What becomes of guests when the agent dies, loses the API server, or loses their objects.
import { readFile, writeFile } from "node:fs/promises";
import { createServer as createHttpServer } from "node:http";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Events, HostProcesses, Hosts, MicroVMs } from "../../src/api/kinds.ts";
import { isReady, type Kind, type KubeObject, keyOf } from "../../src/api/meta.ts";
import { stopUnit, withSupervisor } from "../../src/install/home/units.ts";
import { listFolder } from "../../src/system/files.ts";
import { componentLog, isRoot, requireHomeConfig, unitPrefix } from "../../src/system/home.ts";
import { audit, type Guest, startGuest } from "../chaos/guests.ts";
import { footprintOf, returnsTo, vmmsOf } from "../support/footprint.ts";
import { hostProcesses, isAlive, pidOf, remove } from "../support/host-processes.ts";
import { type Installation, startInstallation } from "../support/installation.ts";
import { machines } from "../support/machines.ts";
import { awaitSweep } from "../support/sweep.ts";
import { until } from "../support/wait.ts";

const SLEEP = { exec: "sleep", args: ["3600"] };

let at: Installation;
let bystander: Guest;
const vms = machines(() => at);
const processes = hostProcesses(() => at);

async function killAgent(): Promise<void> {
  const pid = await until("the agent", () => at.pidOf("agent"));
  process.kill(pid, "SIGKILL");
  await until("another agent", async () => ((await at.pidOf("agent")) ?? pid) !== pid);
}
const recovery = () => until("hearth to be ready", () => at.hearth(["status"]), 120_000);

async function removeByForce<T extends KubeObject>(kind: Kind<T>, object: T): Promise<void> {
  const api = await at.api();
  await api.delete(kind, object);
  await api.patch(kind, keyOf(object), { metadata: { finalizers: null } });
}

/** Runs `work` while the agent is paused, and has it start afresh afterwards. */
async function behindTheAgentsBack(work: () => Promise<unknown>): Promise<void> {
  process.kill(await until("the agent", () => at.pidOf("agent")), "SIGSTOP");
  await work().finally(killAgent);
}

beforeAll(async () => {
  at = await startInstallation();
  bystander = await startGuest(at, "bystander");
});
afterAll(() => at?.destroy());

test("an agent that restarts while the API server is down cleans up nothing, and fails nothing", async () => {
  const service = await processes.run("service", SLEEP);
  const before = await footprintOf(at);
  const config = await requireHomeConfig(at.home);
  await withSupervisor(at.home, config, (supervisor) => stopUnit(supervisor, `${unitPrefix(config)}apiserver`));
  await killAgent();
  // Longer than a sweep waits after a start.
  const written = bystander.ledger.acknowledgedBytes();
  await until("thirty more writes", () => bystander.ledger.acknowledgedBytes() >= written + 30 * 1024, 120_000);
  expect(await readFile(componentLog(at.home, "agent"), "utf8")).toContain("can't reach the API server");
  await at.hearth(["up"]);
  await awaitSweep(at);
  await returnsTo(at, before);
  expect(pidOf(await processes.reaches("service", "Running"))).toBe(pidOf(service));
  const events = (await (await at.api()).list(Events)).items;
  expect(events.filter(({ type, reason }) => type === "Warning" && reason !== "HostSilent")).toEqual([]);
});

test("an agent killed while ten VMs start leaves nothing once they are deleted, and spares a tap made by hand", async () => {
  if (isRoot()) expect((await at.beginInside(["ip", "tuntap", "add", "tap0", "mode", "tap"]).ended).status).toBe(0);
  const before = await footprintOf(at);
  const names = Array.from({ length: 10 }, (_, index) => `crowd-${index}`);
  await Promise.all(names.map((name) => vms.create(name, { stopGraceSeconds: 0 })));
  await until("a start to be under way", async () => (await listFolder(at.home.runs)).length > 3, 180_000);
  await killAgent();
  await until("half of them to have a VMM", async () => (await vmmsOf(at)).size > 5, 180_000);
  expect([...(await vmmsOf(at)).values()].filter((pids) => pids.length > 1)).toEqual([]);
  await Promise.all([killAgent(), ...names.map(vms.discard)]);
  await returnsTo(at, before);
});

test("an agent that restarts during a stalled download serves all the rest", async () => {
  const port = await at.island.listen(createHttpServer((_request, response) => response.writeHead(200).write("#")));
  await processes.create("stalled", { asset: { url: `http://127.0.0.1:${port}/`, sha256: "2".repeat(64) } });
  await until("the download to begin", async () => (await listFolder(at.home.assets)).length > 0);
  await killAgent();
  await recovery();
  expect(await at.sh("bystander", "echo here")).toBe("here");
  await remove(at, HostProcesses, await processes.reaches("stalled", "Starting"));
  await until("the partial files to go", async () => (await listFolder(at.home.assets)).length === 0);
});

test("the sweep collects a process and a run whose objects were removed by force, and no disk", async () => {
  const orphan = await processes.run("orphan", SLEEP);
  const run = await vms.runOf(await vms.boot("forced", { restartPolicy: "Never" }));
  const disks = await listFolder(at.home.disks);
  await behindTheAgentsBack(async () => {
    await removeByForce(HostProcesses, orphan);
    await removeByForce(MicroVMs, run);
  });
  const counts = async () => [(await listFolder(at.home.runs)).length, (await listFolder(at.home.processes)).length];
  // The bystander's run, and the folders of its VMM and of the service.
  await expect.poll(counts, { timeout: 180_000 }).toEqual([1, 2]);
  expect([await isAlive(pidOf(orphan)), await isAlive(pidOf(run))]).toEqual([false, false]);
  expect(await listFolder(at.home.disks)).toEqual(disks);
  await vms.discard("forced");
});

test("when a proxy stalls the agent's watches without closing them, changes are still acted on", async () => {
  const { ports } = await requireHomeConfig(at.home);
  const links: Socket[] = [];
  const proxy = createServer(async (agent) => {
    const server = await at.island.connect(ports.apiserver);
    for (const socket of [agent, server]) links.push(socket.on("error", () => {}));
    agent.pipe(server).pipe(agent);
  });
  const kubeconfig = join(at.home.pki, "agent.kubeconfig");
  const direct = await readFile(kubeconfig, "utf8");
  await writeFile(kubeconfig, direct.replace(`:${ports.apiserver}`, `:${await at.island.listen(proxy)}`));
  await killAgent();
  await recovery();
  expect(links).not.toEqual([]);
  for (const socket of links) socket.unpipe().pause();
  expect(await isAlive(pidOf(await processes.run("after-stall", SLEEP)))).toBe(true);
  await at.until(Hosts, "local", isReady);
});

test("a guest that was writing through all of that noticed none of it", async () => {
  await expect(audit(at, bystander)).resolves.toBeUndefined();
});

test("after hearth down and up, a process with a restart policy runs again, and one without is Lost", async () => {
  await vms.discard("bystander");
  const first = await processes.run("lasting", { ...SLEEP, restartPolicy: "OnFailure" });
  await at.hearth(["down"]);
  expect(await isAlive(pidOf(first))).toBe(false);
  await at.hearth(["up"]);
  expect(await isAlive(pidOf(await processes.reaches("lasting", "Running")))).toBe(true);
  expect((await processes.reaches("service", "Lost")).status?.lostReason).toBe("HostShutdown");
});
