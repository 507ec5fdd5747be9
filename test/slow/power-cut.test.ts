// hearth under systemd and cgroup v2, on an emulated machine whose power can be cut.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { HostProcesses, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady, type Kind, type KubeObject, keyFor } from "../../src/api/meta.ts";
import type { HostProcess } from "../../src/api/v1alpha1/host-process.ts";
import type { VirtualMachine } from "../../src/api/v1alpha1/virtual-machine.ts";
import type { Api } from "../../src/kube/client/api.ts";
import { awkwardProcess, HOST_NAMESPACE, pidOf, shell, variablesIn } from "../support/host-processes.ts";
import { bootTestHost, type TestHost } from "../support/test-host.ts";
import { type HostedHearth, installHearth, succeedIn } from "../support/test-host-hearth.ts";
import { until } from "../support/wait.ts";

const PATIENCE_MS = 900_000;

let host: TestHost;
let hosted: HostedHearth;
let api: Api;
const hearth = (args: string[]) => hosted.hearth(args);
const namespaceOf = ({ kind }: { kind: string }) => (kind === "HostProcess" ? HOST_NAMESPACE : "default");

async function create(kind: Kind<KubeObject>, objects: Record<string, object>): Promise<void> {
  for (const [name, spec] of Object.entries(objects)) {
    await api.create(kind, { metadata: { name, namespace: namespaceOf(kind) }, spec });
  }
}

/** Looks are costly to the emulated machine, so it rests between them. */
function waitFor<T extends KubeObject>(kind: Kind<T>, name: string, check: (object: T) => unknown): Promise<T> {
  const look = async () => {
    const object = await api.get(kind, keyFor(name, namespaceOf(kind))).catch(() => undefined);
    if (object && check(object)) return object;
    await sleep(5000);
    throw new Error(JSON.stringify(object));
  };
  return until(name, look, PATIENCE_MS);
}
const process = (name: string, check: (object: HostProcess) => unknown) => waitFor(HostProcesses, name, check);
const vm = (name: string, check: (object: VirtualMachine) => unknown) => waitFor(VirtualMachines, name, check);
const sh = (name: string, line: string) => hearth(["ssh", name, "--", "sh", "-c", line]);

beforeAll(async () => {
  host = await bootTestHost({ cpus: 2 });
  hosted = await installHearth(host);
  await hearth(["up", "--at-boot"]);
  api = await hosted.api();
}, 2 * PATIENCE_MS);
afterAll(() => host?.destroy());

test("systemd is chosen, and the choice outlasts a setting that says otherwise", async () => {
  const status = await succeedIn(host, ["env", "HEARTH_SUPERVISOR=builtin", "hearth", "status", "-o", "json"]);
  expect(JSON.parse(status)).toMatchObject({ ready: true, supervisor: "systemd" });
});

test("under systemd a process gets its words byte for byte, an OOM kill is named, and a service is mirrored", async () => {
  const { spec, cmdline, variables } = awkwardProcess();
  await create(HostProcesses, {
    exact: { ...spec, after: ["dbus.service"], limits: { cpuQuotaPercent: 50, tasksMax: 9 } },
    greedy: { exec: "perl", args: ["-e", "$x .= 'x' x 2**20 for 1..256"], limits: { memoryMax: "24Mi" } },
    bus: { placement: "mirror", unit: "dbus.service" },
  });
  const exact = await process("exact", isReady);
  expect(exact.status?.runtime?.backend).toBe("systemd");
  expect(conditionOf(exact.status, "Enforced")).toBeUndefined();
  expect(await succeedIn(host, ["cat", `/proc/${pidOf(exact)}/cmdline`])).toBe(cmdline);
  expect(variablesIn(await succeedIn(host, ["cat", `/proc/${pidOf(exact)}/environ`]))).toEqual(variables);
  expect((await process("greedy", ({ status }) => status?.phase === "Lost")).status?.lostReason).toBe("OOMKilled");
  const busPid = await succeedIn(host, ["systemctl", "show", "--property=MainPID", "--value", "dbus.service"]);
  expect(pidOf(await process("bus", isReady))).toBe(Number(busPid));
});

test("after a power cut, objects, disks, addresses and acknowledged writes are back", {
  timeout: 3 * PATIENCE_MS,
}, async () => {
  const written = randomBytes(64).toString("hex");
  const counting = shell('echo ran >>"$1"; sync "$1" /root; exec sleep 3600', "/root/once");
  await create(VirtualMachines, { running: {} });
  await create(HostProcesses, { once: counting, always: { exec: "sleep", args: ["3600"], restartPolicy: "Always" } });
  const running = await vm("running", isReady);
  const always = await process("always", isReady);
  await sh("running", `echo ${written} >/data && sync`);
  await create(VirtualMachines, { stopped: { action: "stop" } });
  await host.powerCut();
  await host.boot();
  api = await hosted.api();

  const identity = ({ metadata, status }: VirtualMachine) => {
    const { id, mac, ip, sshHostKeys, rootVolume } = status ?? {};
    return { uid: metadata.uid, id, mac, ip, sshHostKeys, rootVolume };
  };
  const returned = await vm("running", (each) => isReady(each) && each.status?.microVM !== running.status?.microVM);
  expect(identity(returned)).toEqual(identity(running));
  const seen = await sh("running", "cat /data; ip address");
  for (const part of [written, running.status?.mac, running.status?.ip]) expect(seen).toContain(part);

  expect((await vm("stopped", ({ status }) => status?.phase === "Stopped")).status?.runs).toBeUndefined();
  const again = await process("always", isReady);
  expect(again.status?.runtime?.hostBootID).not.toBe(always.status?.runtime?.hostBootID);
  expect((await process("once", () => true)).status).toMatchObject({ phase: "Lost", lostReason: "HostRebooted" });
  expect(await succeedIn(host, ["cat", "/root/once"])).toBe("ran\n");
});

test("a purge leaves no unit, cgroup or boot entry", async () => {
  await hearth(["down", "--purge"]);
  const script = `systemctl list-units --all --plain --no-legend 'hearth*'
    find /etc/systemd /run/systemd /sys/fs/cgroup /var/lib -name 'hearth*'`;
  await expect.poll(async () => (await host.exec(["sh", "-c", script])).stdout, { timeout: 60_000 }).toBe("");
});
