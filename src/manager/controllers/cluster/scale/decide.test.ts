import fc from "fast-check";
import { expect, test } from "vitest";
import { at, claim, cluster, node, pod } from "../../../../../test/support/cluster-objects.ts";
import { condition } from "../../../../api/meta.ts";
import { subnetIndex } from "../../../../api/tenancy.ts";
import { CORDONED, decideScale } from "./decide.ts";
import { noteFailures } from "./failures.ts";
import { demandOf } from "./resources.ts";

function decide({ workers = {}, providers = undefined, status = {}, ...observed }) {
  const empty = {
    claims: [],
    nodes: [],
    pods: [],
    daemonSets: [],
    volumes: [],
    volumeClaims: [],
    classes: [],
    volumeHosts: {},
    reaches: {},
    drains: {},
    now: at(1000),
  };
  const step = decideScale({ ...empty, ...observed, cluster: cluster({ workers, providers }, status) });
  const did = step.actions.map(
    (action) =>
      `${action.cordon === false ? "uncordon" : action.do} ${action.name ?? (action.node ?? action.pod ?? action.object).metadata.name}`,
  );
  return { ...step, did };
}

const pods = (count: number, ...args) => Array.from({ length: count }, (_, index) => pod(`p${index}`, ...args));
const created = (...numbers: number[]) => numbers.map((number) => `createClaim demo-node${number}`);
const on = (number: number, name = "busy", metadata = {}) =>
  pod(name, {}, { nodeName: `demo-node${number}` }, metadata);
const OF_DAEMON_SET = { ownerReferences: [{ kind: "DaemonSet", controller: true }] };
const cordoned = (number: number) =>
  node(number, { spec: { unschedulable: true }, annotations: { [CORDONED]: "true" } });

test("pods are packed onto as few new workers as hold them", () => {
  expect(decide({ pods: pods(5, { memory: "100Mi" }) }).did).toEqual(created(1, 2, 3));
  expect(decide({ pods: pods(10, { cpu: "100m" }) }).did).toEqual(created(1));
  expect(decide({ pods: pods(111) }).did).toEqual(created(1, 2));
});

test("claims under way, and free capacity on a worker, are counted first", () => {
  const waiting = pods(3, { memory: "200Mi" });
  expect(decide({ pods: waiting, claims: [claim(1, "Bidding"), claim(2)], nodes: [node(2)] }).did).toEqual(created(3));
});

test("a DaemonSet takes its share of each new worker, if it would run there", () => {
  const daemonSet = (spec) => ({
    metadata: { namespace: "default" },
    spec: { template: pod("d", { memory: "100Mi" }, spec) },
  });
  const waiting = pods(2, { memory: "100Mi" });
  expect(decide({ pods: waiting, daemonSets: [daemonSet({})] }).did).toEqual(created(1, 2));
  expect(decide({ pods: waiting, daemonSets: [daemonSet({ nodeSelector: { gpu: "yes" } })] }).did).toEqual(created(1));
});

test("pods that may not share a node get one each", () => {
  const term = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: "db" } } };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  expect(decide({ pods: pods(2, {}, { affinity }, { labels: { app: "db" } }) }).did).toEqual(created(1, 2));
  expect(decide({ pods: pods(2, {}, { containers: [{ ports: [{ hostPort: 80 }] }] }) }).did).toEqual(created(1, 2));
});

test.each([
  [{ memory: "300Mi" }, {}, "more memory"],
  [{ "example.com/gpu": "1" }, {}, "more example.com/gpu"],
  [{}, { nodeSelector: { "kubernetes.io/arch": "arm64" } }, "selects other nodes"],
  [{}, { volumes: [{ persistentVolumeClaim: { claimName: "data" } }] }, "has no volume or class"],
])("a pod that no worker would run gets none, and is named: %j %j", (requests, spec, why) => {
  const { did, condition } = decide({ pods: [pod("odd", requests, spec)] });
  expect([did, condition.reason, condition.message]).toEqual([
    [],
    "NoFit",
    expect.stringMatching(`default/odd: .*${why}`),
  ]);
});

test("init containers, sidecars and overhead count as they do for the scheduler", () => {
  const asks = (cpu: string, more = {}) => ({ resources: { requests: { cpu } }, ...more });
  const spec = {
    initContainers: [asks("0.1", { restartPolicy: "Always" }), asks("700m")],
    containers: [asks("200m")],
    overhead: { cpu: "1e-2" },
  };
  expect(demandOf(spec)).toEqual({ cpu: 810, pods: 1000 });
});

test("max is a hard limit that counts claims on their way out, and no number or subnet is used twice", () => {
  const numbers = fc.uniqueArray(fc.integer({ min: 1, max: 255 }), { maxLength: 12 });
  const property = fc.property(numbers, fc.nat(15), fc.nat(20), fc.nat(600), (existing, max, waiting, lastNode) => {
    const claims = existing.map((number) =>
      claim(number, "Running", {}, number % 3 ? {} : { deletionTimestamp: "now" }),
    );
    const step = decide({ claims, workers: { max }, pods: pods(waiting, { memory: "200Mi" }), status: { lastNode } });
    const added = step.actions.flatMap(({ name }) => (name ? Number(name.slice("demo-node".length)) : []));
    expect(added.length).toBe(Math.min(waiting, Math.max(0, max - claims.length)));
    expect(added.filter((number) => number <= Math.max(lastNode, ...existing))).toEqual([]);
    expect(new Set([0, ...existing, ...added].map(subnetIndex)).size).toBe(1 + existing.length + added.length);
  });
  fc.assert(property, { seed: 7 });
});

test("a failed claim that only waits for its provider to answer does not keep another from being created", () => {
  const stuck = claim(
    1,
    "Failed",
    { conditions: [condition("Ready", false, "ProviderUnreachable")] },
    { deletionTimestamp: "now" },
  );
  expect(decide({ claims: [stuck], workers: { min: 1, max: 1 } }).did).toEqual(created(2));
});

test("failed launches back off, twice as long each time, until a later one runs", () => {
  const first = noteFailures(cluster(), [claim(1, "Failed", { message: "no room" })], at(1000));
  expect(noteFailures(cluster({}, first), [claim(1, "Failed")], at(1001))).toEqual(first);
  const status = noteFailures(cluster({}, first), [claim(2, "Failed", { message: "still none" })], at(1000));
  const waiting = decide({ workers: { min: 1 }, status, now: at(1009) });
  expect([waiting.did, waiting.recheckMs, waiting.condition.message]).toEqual([
    [],
    1000,
    "demo-node2 failed: still none",
  ]);
  expect(decide({ workers: { min: 1 }, status: { ...status, lastNode: 2 }, now: at(1010) }).did).toEqual(created(3));
  expect(noteFailures(cluster({}, status), [claim(3)], at(1100)).failures).toBeUndefined();
});

test("a claim that has not rented is withdrawn when the need goes, and replaced when the size changes", () => {
  const claims = [claim(1, "Bidding", {}, { ownerReferences: [{ kind: "Cluster", controller: true }] })];
  expect(decide({ claims }).did).toEqual(["delete demo-node1"]);
  expect(decide({ claims, workers: { min: 1 } }).did).toEqual([]);
  expect(decide({ claims, workers: { min: 1, cpus: 2 } }).did).toEqual([...created(2), "delete demo-node1"]);
});

test("spare keeps idle workers beside the busy ones", () => {
  expect(
    decide({ workers: { spare: 2 }, claims: [claim(1), claim(2)], nodes: [node(1), node(2)], pods: [on(1)] }).did,
  ).toEqual(created(3));
});

const three = { claims: [1, 2, 3].map((number) => claim(number)), nodes: [1, 2, 3].map((number) => node(number)) };
const idleSince = (seconds: number, bootID?: string) => ({
  idle: Object.fromEntries([1, 2, 3].map((number) => [`demo-node${number}`, at(seconds, bootID)])),
});

test("idle workers go after idleSeconds, down to min and spare", () => {
  const waiting = decide({ ...three, status: idleSince(900) });
  expect([waiting.did, waiting.recheckMs]).toEqual([[], 20_000]);
  expect(decide({ ...three, status: idleSince(880), workers: { min: 2 } }).did).toEqual(["cordon demo-node3"]);
  expect(decide({ ...three, status: idleSince(880), workers: { spare: 1 }, pods: [on(3)] }).did).toEqual([
    "cordon demo-node2",
  ]);
  expect(decide({ ...three, status: idleSince(0, "an earlier boot") }).did).toEqual([]);
});

test("DaemonSets' pods and finished ones leave a worker idle, and local data does not", () => {
  const required = {
    nodeSelectorTerms: [
      { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: ["demo-node3"] }] },
    ],
  };
  const volumes = [
    { metadata: {}, spec: { nodeAffinity: { required } }, status: { phase: "Bound" } },
    { metadata: {}, spec: {}, status: { phase: "Bound" } },
  ];
  const there = [on(1, "agent", OF_DAEMON_SET), { ...on(2), status: { phase: "Succeeded" } }];
  expect(decide({ ...three, status: idleSince(0), pods: there, volumes }).did).toEqual([
    "cordon demo-node2",
    "cordon demo-node1",
  ]);
});

test("a cordoned worker's claim is deleted only once a live read shows that nothing stands in the way", () => {
  const base = { claims: [claim(1)], nodes: [cordoned(1)], status: { ...idleSince(0), draining: ["demo-node1"] } };
  const after = (state) => decide({ ...base, drains: { "demo-node1": state } }).did;
  expect(after(undefined)).toEqual([]);
  expect(after({ pods: [on(1)] })).toEqual([]);
  expect(after({ pods: [on(1, "agent", OF_DAEMON_SET)], refusal: "a budget" })).toEqual([]);
  expect(after({ pods: [on(1, "agent", OF_DAEMON_SET)] })).toEqual(["delete demo-node1"]);
  expect(decide({ ...base, pods: [pod("new")] }).did).toEqual(["uncordon demo-node1"]);
});

test("above max, the workers with the fewest pods are drained", () => {
  const there = [on(1), on(3, "a"), on(3, "b")];
  const step = decide({
    ...three,
    nodes: [cordoned(1), node(2), node(3)],
    pods: there,
    workers: { max: 1 },
    drains: { "demo-node1": { pods: [on(1)] } },
  });
  expect(step.did).toEqual(["cordon demo-node2", "evict busy"]);
});

test("a NotReady worker is not idle, and a cordon of the tenant's own is kept", () => {
  const nodes = [node(1, { isReady: false }), node(2, { spec: { unschedulable: true } })];
  expect(decide({ claims: [claim(1), claim(2)], nodes, pods: [on(2), pod("new")], status: idleSince(0) }).did).toEqual(
    created(3),
  );
});

const HOSTNAME = "kubernetes.io/hostname";
const ofApp = (app: string, topologyKey = HOSTNAME) => ({ topologyKey, labelSelector: { matchLabels: { app } } });
const WEB = { labels: { app: "web" } };

test("pods that must be spread get more workers, though one has room", () => {
  const spread = (rule) => ({
    topologySpreadConstraints: [{ ...ofApp("web"), maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...rule }],
  });
  const running = { claims: [claim(1)], nodes: [node(1)] };
  const withTwoMore = (rule) => decide({ ...running, pods: [on(1, "first", WEB), ...pods(2, {}, spread(rule), WEB)] });
  expect(withTwoMore({ minDomains: 3 }).did).toEqual(created(2, 3));
  expect(withTwoMore({}).did).toEqual([]);
  expect(withTwoMore({ topologyKey: "zone" })).toMatchObject({
    did: [],
    condition: { message: expect.stringContaining("no label zone") },
  });
});

test("a pod that must be beside another gets no worker of its own, unless it is the first of its group", () => {
  const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [ofApp("web")] } };
  expect(decide({ pods: pods(1, {}, { affinity }) })).toMatchObject({ did: [], condition: { reason: "NoFit" } });
  expect(decide({ pods: pods(3, { memory: "100Mi" }, { affinity }, WEB) }).did).toEqual(created(1));
});

test("a pod's Volume brings a worker to its host, and keeps none from going", () => {
  const required = { nodeSelectorTerms: [{ matchExpressions: [{ key: "near", operator: "Exists" }] }] };
  const storage = {
    volumeClaims: [{ metadata: { name: "c", namespace: "default" }, spec: { volumeName: "pv" } }],
    volumes: [
      { metadata: { name: "pv", finalizers: ["hearth.internal/volume"] }, spec: { nodeAffinity: { required } } },
    ],
    volumeHosts: { pv: "b" },
    claims: [claim(1)],
    nodes: [node(1, { labels: { near: "true" } })],
  };
  const waiting = pods(1, {}, { volumes: [{ persistentVolumeClaim: { claimName: "c" } }] });
  const from = (hostName) => decide({ ...storage, pods: waiting, reaches: { "demo-node1": { hostName } } }).actions;
  expect(from("a")).toEqual([{ do: "createClaim", name: "demo-node2", volumes: { hostName: "b" } }]);
  expect(from("b")).toEqual([]);
  const rented = { ...storage, reaches: { "demo-node1": undefined }, providers: ["far"] };
  expect(decide({ ...rented, pods: waiting })).toMatchObject({ did: [], condition: { reason: "NoFit" } });
  expect(decide({ ...storage, workers: { idleSeconds: 0 } }).did).toEqual(["cordon demo-node1"]);
});

test("after an upgrade, an old worker is drained only once its replacement is Ready", () => {
  const owned = { ownerReferences: [{ kind: "StatefulSet", controller: true }] };
  const old = { status: { lastOldNode: 1 }, claims: [claim(1)], nodes: [node(1)], pods: [on(1, "db", owned)] };
  expect(decide(old).did).toEqual(created(2));
  expect(decide({ ...old, claims: [claim(1), claim(2, "Joining")] }).did).toEqual([]);
  expect(decide({ ...old, claims: [claim(1), claim(2)], nodes: [node(1), node(2)] }).did).toEqual([
    "cordon demo-node1",
  ]);
  expect(decide({ ...old, workers: { max: 1 } })).toMatchObject({ did: [], condition: { reason: "AtMax" } });
  expect(decide({ ...old, pods: [on(1)] })).toMatchObject({
    did: [],
    condition: { message: expect.stringContaining("default/busy") },
  });
});

test("old workers go one at a time, and their pods move only to new ones", () => {
  const owned = { ownerReferences: [{ kind: "StatefulSet", controller: true }] };
  const fleet = {
    claims: [claim(1), claim(2)],
    nodes: [node(1), node(2)],
    pods: [on(1, "a", owned), on(2, "b", owned)],
  };
  expect(decide({ ...fleet, status: { lastOldNode: 2 } }).did).toEqual(created(3));
});
