import { expect, test } from "vitest";
import {
  at,
  host,
  IMAGE,
  microVM,
  outcome,
  prepared,
  ROOT,
  running,
} from "../../../../test/support/vm-observations.ts";

const DELETING = { deletionTimestamp: "now" };
const firecracker = (spec) => prepared({ spec: { vmm: "firecracker", ...spec } });
const lost = (lostReason: string) => microVM("web-1", { phase: "Lost", lostReason, message: "it ended" });
const ended = (cause: string, rest = {}) =>
  running({ run: { end: { cause, message: "it ended", at: at(1000) } }, ...rest });

test.each([
  [
    "has nothing yet",
    prepared({ root: undefined, secret: undefined }),
    "Pending",
    "Preparing",
    ["createRoot", "createSecret"],
  ],
  ["has its disk and keys", prepared(), "Pending", "Booting", ["createRun"]],
  ["asks for a larger disk", prepared({ spec: { disk: "2Gi" } }), "Pending", "Preparing", ["resizeRoot"]],
  [
    "waits for its image",
    prepared({ image: { reason: "ImageNotReady", message: "waiting" } }),
    "Pending",
    "ImageNotReady",
    [],
  ],
  ["names a missing Volume", prepared({ spec: { volumes: ["data"] } }), "Pending", "VolumeNotFound", []],
  ["has too little memory", prepared({ spec: { memory: "64Mi" } }), "Pending", "MemoryTooSmall", []],
  ["has more CPUs than its VMM", firecracker({ cpus: 33 }), "Pending", "Unsupported", []],
  [
    "needs firmware that its VMM lacks",
    { ...firecracker({}), image: { ...IMAGE, boot: "bios" } },
    "Pending",
    "Unsupported",
    [],
  ],
  [
    "lost its root",
    prepared({ root: undefined, status: { rootVolume: { name: "root", uid: "root" } } }),
    "Error",
    "RootGone",
    [],
  ],
  [
    "has a run that its status does not name",
    prepared({ otherRuns: [microVM("old")] }),
    "Stopping",
    "Stopping",
    ["deleteRun"],
  ],
  ["is stopped", prepared({ spec: { action: "stop" } }), "Stopped", "Stopped", []],
  [
    "has stopped, with deleteOnStop",
    prepared({ spec: { action: "stop", deleteOnStop: true }, status: { runs: 1 } }),
    "Stopped",
    "Stopped",
    ["deleteSelf"],
  ],
  [
    "is a fork without its settings",
    prepared({ inheritance: { patch: { egress: "none" } } }),
    "Pending",
    "Preparing",
    ["inherit"],
  ],
  [
    "has only recorded its run",
    running({ microVM: undefined, run: { uid: undefined } }),
    "Pending",
    "Booting",
    ["createRun"],
  ],
  [
    "has recorded its run before it has a root",
    running({ microVM: undefined, root: undefined, run: { uid: undefined }, status: { rootVolume: undefined } }),
    "Pending",
    "Preparing",
    ["createRoot"],
  ],
  ["runs", running(), "Running", "Ready", []],
  [
    "runs, and has lost its run's Secret",
    running({ lacksRunSecret: true, inputs: { entries: {} } }),
    "Running",
    "Ready",
    ["copySecret"],
  ],
  ["runs on a host that is unreachable", running({ hosts: [] }), "Running", "HostSilent", []],
  ["is asked to stop", running({ spec: { action: "stop" } }), "Stopping", "Stopping", ["deleteRun"]],
  ["has a new restartKey", running({ spec: { restartKey: "again" } }), "Stopping", "Stopping", ["deleteRun"]],
  ["has powered off", running({ microVM: lost("GuestPoweroff") }), "Stopped", "Poweroff", []],
  ["has crashed", running({ microVM: lost("VMMExited") }), "Pending", "Stopping", ["deleteRun"]],
  [
    "has crashed under Never",
    running({ microVM: lost("VMMExited"), spec: { restartPolicy: "Never" } }),
    "Error",
    "Failure",
    [],
  ],
  ["keeps failing", ended("Failure", { status: { failures: 3 } }), "Pending", "BackOff", []],
  [
    "has passed its ttlSeconds",
    running({ spec: { ttlSeconds: 5 }, status: { born: at(0) } }),
    "Running",
    "Ready",
    ["deleteSelf"],
  ],
  ["is deleted while it runs", running({ metadata: DELETING }), "Terminating", "Terminating", ["deleteRun"]],
  [
    "is deleted with only its root left",
    prepared({ metadata: DELETING }),
    "Terminating",
    "Terminating",
    ["deleteRoot"],
  ],
])("a VM that %s", (_name, observed, phase, reason, actions) => {
  expect(outcome(observed)).toMatchObject({ phase, reason, actions, release: false });
});

test("a new VM's run is recorded with its placement, unless it must first get Volumes", () => {
  const statusOf = (spec) => outcome(prepared({ root: undefined, secret: undefined, spec })).status;
  expect(statusOf({})).toMatchObject({ run: { hostName: "a" }, reservation: undefined });
  expect(statusOf({ root: { driver: "longhorn" } }).run).toBeUndefined();
});

test("a run that has no root yet gives up a host that has gone", () => {
  const rootless = { microVM: undefined, root: undefined, run: { uid: undefined }, status: { rootVolume: undefined } };
  expect(outcome(running({ ...rootless, hosts: [] }))).toMatchObject({ status: { run: undefined }, actions: [] });
});

test("a run that has yet to begin gives up a host that does not have its root", () => {
  const root = { ...ROOT, status: { ...ROOT.status, hostName: "b" } };
  const { status, actions } = outcome(running({ microVM: undefined, run: { uid: undefined }, root }));
  expect([status.run, status.message, actions]).toEqual([undefined, 'its root Volume is on host "b"', []]);
});

test.each([
  ["Preparing", ["deleteRun"]],
  ["Booting", []],
  [undefined, []],
])("an edit ends a run only if its host says that the start is held up: %s", (phase, actions) => {
  const starting = microVM("web-1", { phase, conditions: [] });
  const edited = running({ microVM: starting, inputs: undefined, run: { settings: { display: "another" } } });
  expect(outcome(edited).actions).toEqual(actions);
});

test("the finalizer goes only when the runs and the root have", () => {
  expect(outcome(prepared({ metadata: DELETING, root: undefined })).release).toBe(true);
  expect(outcome(prepared({ metadata: DELETING, root: { ...ROOT, metadata: DELETING } })).release).toBe(false);
});

test("on a host that was restored, nothing deletes a VM", () => {
  const restored = { ...host("a"), metadata: { name: "a", annotations: { "hearth.internal/restored": "yes" } } };
  const spec = { action: "stop", deleteOnStop: true, ttlSeconds: 5 };
  expect(outcome(prepared({ hosts: [restored], spec, status: { runs: 1, born: at(0) } })).actions).toEqual([]);
});

test.each([
  ["starts", prepared, {}],
  ["runs", running, {}],
  ["stops", running, { spec: { action: "stop" } }],
  ["is stopped", prepared, { spec: { action: "stop" } }],
  ["is deleted", running, { metadata: DELETING }],
])("a status field that no stage knows is kept while a VM %s", (_name, observe, rest) => {
  expect(outcome(observe({ ...rest, status: { later: "kept" } })).status.later).toBe("kept");
});

test("where a VM ran is forgotten once its run has gone", () => {
  const status = { hostName: "a", microVM: "web-1", ports: [{ guest: 80 }] };
  const stopped = outcome(prepared({ spec: { action: "stop" }, status })).status;
  expect([stopped.hostName, stopped.microVM, stopped.ports]).toEqual([undefined, undefined, undefined]);
});
