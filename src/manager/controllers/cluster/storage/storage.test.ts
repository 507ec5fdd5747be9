import { expect, test } from "vitest";
import { cluster, node, pod, ready } from "../../../../../test/support/cluster-objects.ts";
import { ANNOTATIONS, LABELS } from "../../../../api/names.ts";
import { NODE_LABELS, PROVISIONER, volumeLabel, volumeNameFor } from "../../../../api/tenant-names.ts";
import { decideCluster } from "../decide.ts";
import { decideAttachments } from "./attachments.ts";
import { decideClaims } from "./claims.ts";
import { isVolumeOf } from "./observe.ts";

const CLASS = { metadata: { name: "hearth" }, provisioner: PROVISIONER, volumeBindingMode: "WaitForFirstConsumer" };
const volume = (policy?: string, status = {}) => ({
  metadata: { name: "data", annotations: { [ANNOTATIONS.reclaimPolicy]: policy } },
  spec: { size: "64Mi", hostName: "a" },
  status: { ...ready(), ...status },
});
const claim = (spec = {}, more = {}) => ({
  metadata: { name: "c", namespace: "default", uid: "1" },
  spec: { storageClassName: "hearth", resources: { requests: { storage: "64Mi" } }, ...spec },
  ...more,
});
const persistentVolume = (policy: string, phase: string, metadata = {}) => ({
  metadata: { name: "pvc-1", finalizers: [PROVISIONER], ...metadata },
  spec: { persistentVolumeReclaimPolicy: policy, claimRef: { uid: "1" }, capacity: { storage: "64Mi" } },
  status: { phase },
});

function did({ has = undefined, ...observed }) {
  const volumes = new Map(has ? [["pvc-1", has]] : []);
  const empty = { claims: [], classes: [CLASS], persistentVolumes: [], hostFor: () => "a", sizeInUse: () => 0 };
  return decideClaims({ ...empty, volumes, ...observed }).actions.map((action) => action.do);
}

test("a claim gets a Volume once its pod has a worker that can attach one", () => {
  const selected = [claim({}, { selectedNode: "n" })];
  expect(did({ claims: [claim()] })).toEqual([]);
  expect(did({ claims: selected })).toEqual(["createVolume"]);
  expect(did({ claims: selected, hostFor: () => undefined })).toEqual(["reschedule"]);
  expect(did({ claims: selected, has: volume() })).toEqual(["createPersistentVolume"]);
});

test("data is deleted only when its PersistentVolume says so", () => {
  const deleting = { deletionTimestamp: "now" };
  expect(did({ has: volume("Delete") })).toEqual([]);
  expect(did({ has: volume() })).toEqual(["deleteVolume"]);
  expect(did({ has: volume("Delete"), persistentVolumes: [persistentVolume("Delete", "Released")] })).toEqual([
    "deleteVolume",
  ]);
  expect(did({ has: volume("Delete"), persistentVolumes: [persistentVolume("Delete", "Bound", deleting)] })).toEqual(
    [],
  );
  expect(did({ has: volume("Retain"), persistentVolumes: [persistentVolume("Retain", "Released", deleting)] })).toEqual(
    ["releasePersistentVolume"],
  );
});

test("a bound claim whose Volume is gone does not get a blank one", () => {
  const claims = [claim({ volumeName: "pvc-1" }, { selectedNode: "n" })];
  expect(did({ claims, persistentVolumes: [persistentVolume("Delete", "Bound")] })).toEqual([]);
});

test("the capacity rises only once the guest has the larger disk", () => {
  const claims = [claim({ volumeName: "pvc-1", resources: { requests: { storage: "100M" } } })];
  const observed = { claims, has: volume("Delete"), persistentVolumes: [persistentVolume("Delete", "Bound")] };
  expect(did(observed)).toEqual(["growVolume"]);
  expect(did({ ...observed, sizeInUse: () => 96 * 2 ** 20 })).toEqual(["setCapacity"]);
});

test("no label or name that a tenant picks makes another Volume its own", () => {
  const own = {
    name: volumeNameFor(cluster(), "pv"),
    namespace: "default",
    labels: { [LABELS.cluster]: "uid-demo" },
    annotations: { [ANNOTATIONS.persistentVolume]: "pv" },
  };
  const changes = [{}, { name: "secret" }, { namespace: "other" }, { labels: {} }];
  expect(changes.map((change) => isVolumeOf(cluster(), { metadata: { ...own, ...change } }))).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

const worker = (number: number, { named = undefined, open = named, hostName = "a" } = {}) => ({
  node: node(number, { labels: { [NODE_LABELS.formatsDisks]: "true" } }),
  vm: {
    metadata: { name: `vm${number}` },
    spec: { volumes: named },
    status: { vmm: "qemu", run: { hostName, volumes: open } },
  },
});

function attach(workers, ...numbers: number[]) {
  const volumes = [{ persistentVolumeClaim: { claimName: "c" } }];
  const pods = numbers.map((number) => pod(`p${number}`, {}, { nodeName: `demo-node${number}`, volumes }));
  const observed = {
    workers,
    pods,
    claims: [claim({ volumeName: "pvc-1" })],
    volumes: new Map([["pvc-1", volume("Delete")]]),
  };
  const { actions } = decideAttachments(observed);
  return {
    set: actions.flatMap(({ vm, volumes }) => (vm ? `${vm.metadata.name}: ${volumes}` : [])),
    reaching: actions.flatMap(({ node, labels }) => (labels?.[volumeLabel("pvc-1")] ? node.metadata.name : [])),
  };
}

test("a Volume follows its pod, and is on one worker at a time", () => {
  expect(attach([worker(1), worker(2)], 1, 2).set).toEqual(["vm1: data"]);
  expect(attach([worker(1), worker(2, { named: ["data"] })], 1, 2).set).toEqual([]);
  expect(attach([worker(1, { named: ["data"] }), worker(2)], 2).set).toEqual(["vm1: "]);
  expect(attach([worker(1, { open: ["data"] }), worker(2)], 2).set).toEqual([]);
  expect(attach([worker(1), worker(2)], 2).set).toEqual(["vm2: data"]);
});

test("only the workers of its host may have it", () => {
  expect(attach([worker(1, { hostName: "b" }), worker(2)], 1)).toEqual({ set: [], reaching: ["demo-node2"] });
});

test("a Cluster's deletion spares a Volume whose policy became Retain just before", () => {
  const deleting = cluster();
  deleting.metadata.deletionTimestamp = "now";
  const data = volume("Delete");
  data.metadata.annotations[ANNOTATIONS.persistentVolume] = "pvc-1";
  const first = (retained) => decideCluster({ cluster: deleting, claims: [], volumes: [data], retained }).actions[0].do;
  expect([first([]), first(["pvc-1"])]).toEqual(["delete", "retain"]);
});
