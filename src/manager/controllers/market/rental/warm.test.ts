import { expect, test } from "vitest";
import { at, cluster, ready, SIZE } from "../../../../../test/support/cluster-objects.ts";
import { newEd25519Key } from "../../../../api/ssh-keys.ts";
import { decideRental } from "./decide.ts";

const key = newEd25519Key();
const MINUTE_MS = 60_000;
const platform = { qemu: "10.0.2" };
const notReady = (reason: string) => ({ conditions: [{ type: "Ready", status: "False", reason }] });
const snapshot = (status = {}, metadata = {}) => ({
  metadata: { name: "warm", creationTimestamp: new Date(0).toISOString(), ...metadata },
  status: { ...ready(), source: { machine: { platform } }, ...status },
});
const template = (status = {}) => ({ metadata: { name: "warm" }, status });
const fork = (status = {}) => ({
  metadata: { ownerReferences: [{ kind: "Rental", controller: true, uid: "a" }] },
  spec: { fromSnapshot: "warm" },
  status,
});

function decide(warm, observed = {}, status = {}) {
  return decideRental({
    rental: { metadata: { uid: "a" }, spec: { size: SIZE, join: { version: "1.34" } }, status },
    cluster: cluster(),
    image: { metadata: {}, spec: {} },
    warm: warm && { isWanted: true, name: "warm", unused: [], host: { status: { ...ready(), platform } }, ...warm },
    key,
    now: at(0),
    wallMs: 0,
    ...observed,
  });
}

function steps(...args: Parameters<typeof decide>): string[] {
  return decide(...args).actions.map((action) => {
    if (action.do === "createVM") return action.spec.fromSnapshot ? "fork" : "boot";
    return action.do === "delete" ? `delete ${action.kind.kind}` : action.do;
  });
}

test("a Snapshot is taken once its template has warmed up, and is forked once that has gone", () => {
  expect(steps({})).toEqual(["createTemplate"]);
  expect(steps({ template: template(ready()) })).toEqual([]);
  expect(steps({ template: template({ exitCodes: { userData: 0 } }) })).toEqual(["createSnapshot"]);
  expect(steps({ template: template(), snapshot: snapshot(notReady("Saving")) })).toEqual([]);
  expect(steps({ template: template(), snapshot: snapshot() })).toEqual(["delete VirtualMachine"]);
  expect(steps({ snapshot: snapshot(), unused: [snapshot()] })).toEqual(["delete Snapshot", "fork"]);
});

test("a worker boots when no Snapshot can be had", () => {
  expect(steps(undefined)).toEqual(["boot"]);
  expect(steps({ isWanted: false, snapshot: snapshot() })).toEqual(["delete Snapshot", "boot"]);
  for (const status of [notReady("OverQuota"), { exitCodes: { userData: 1 } }, { phase: "Error" }])
    expect(steps({ template: template(status) })).toEqual(["delete VirtualMachine", "boot"]);
  expect(steps({ snapshot: snapshot(), host: { status: notReady("Silent") } })).toEqual(["boot"]);
  const overdue = { now: { ...at(0), uptimeMs: at(0).uptimeMs + 5 * MINUTE_MS } };
  expect(steps({ template: template() }, overdue, { warmingSince: at(0) })).toEqual(["boot"]);
});

test("after a fork has failed, workers boot for a while, and then a new Snapshot is taken", () => {
  const failed = decide(undefined, { vm: fork(notReady("RestoreFailed")), origin: snapshot() });
  expect(failed).toMatchObject({ status: { phase: "Failed" }, actions: [{ do: "setAside" }, { do: "delete" }] });
  const annotations = { "hearth.internal/fork-failed-at": new Date(0).toISOString() };
  for (const unusable of [snapshot({}, { annotations }), snapshot({ phase: "Failed" })]) {
    expect(steps({ snapshot: unusable }, { wallMs: 14 * MINUTE_MS })).toEqual(["boot"]);
    expect(steps({ snapshot: unusable }, { wallMs: 16 * MINUTE_MS })).toEqual(["delete Snapshot", "boot"]);
  }
});

test("a Snapshot is replaced once its host has another QEMU", () => {
  const host = { status: { ...ready(), platform: { qemu: "10.0.3" } } };
  expect(steps({ snapshot: snapshot(), host })).toEqual(["delete Snapshot"]);
});
