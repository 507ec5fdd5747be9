import { expect, test } from "vitest";
import { conditionOf } from "../../../api/meta.ts";
import { ADOPTED } from "./adoption.ts";
import { decideVolume } from "./decide.ts";

const GIB = 2 ** 30;
const READY = { phase: "Ready", sizeBytes: GIB, conditions: [{ type: "Ready", status: "True" }] };
const disk = ({ sizeBytes = GIB, status = READY, adopted = true } = {}) => ({
  metadata: { namespace: "host-a", annotations: adopted ? { [ADOPTED]: "true" } : {} },
  spec: { volume: { sizeBytes } },
  status,
});

function decide({ status = {}, metadata = {}, ...rest }) {
  const volume = { metadata, spec: { size: "1Gi", format: "raw" }, status };
  return decideVolume({
    volume,
    hostName: "a",
    hostExists: true,
    leftovers: [],
    namedBy: [],
    overQuota: () => undefined,
    ...rest,
  });
}

test.each([
  ["has no host yet", { hostName: undefined }, "NoHost", []],
  ["has a host that is gone", { hostExists: false }, "NoHost", []],
  ["is smaller than its image", { image: { sizeBytes: 2 * GIB } }, "TooSmall", []],
  ["waits for its image", { image: { reason: "ImageNotReady", message: "waiting" } }, "ImageNotReady", []],
  ["has no Disk", {}, "Creating", ["create"]],
  ["has a Disk that is being made", { disk: disk({ status: {} }) }, "Creating", []],
  ["has a Disk that failed", { disk: disk({ status: { phase: "Failed" } }) }, "DiskFailed", []],
  ["has a new Disk", { disk: disk({ adopted: false }) }, "Ready", ["adopt"]],
  ["has grown", { disk: disk({ sizeBytes: GIB / 2 }) }, "Ready", ["edit"]],
  ["has an old copy, and a whole one", { disk: disk(), leftovers: [disk()] }, "Ready", ["delete"]],
  ["has an old copy, and no whole one", { disk: disk({ status: {} }), leftovers: [disk()] }, "Creating", []],
  ["is deleted while a VM holds it", { isGoing: true, holder: "web", disk: disk() }, "InUse", []],
  ["is deleted", { isGoing: true, disk: disk() }, "Terminating", ["delete"]],
])("a Volume that %s", (_name, observed, reason, expected) => {
  const { status, actions = [], release } = decide(observed);
  expect([conditionOf(status, "Ready").reason, actions.map((action) => action.do), release]).toEqual([
    reason,
    expected,
    undefined,
  ]);
});

test("its finalizer goes once its Disks have", () => {
  expect(decide({ isGoing: true }).release).toBe(true);
});

test("a Disk that replaces one with data says so, and is not made empty", () => {
  const created = (status) => decide({ status }).actions[0].volume.existing;
  expect([created({}), created({ sizeBytes: GIB })]).toEqual([false, true]);
});

test("it names the VMs that need it", () => {
  expect(decide({ disk: disk(), namedBy: ["web"] }).status.usedBy).toContain('VM "web"');
});
