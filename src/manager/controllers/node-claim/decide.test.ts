import { expect, test } from "vitest";
import { at, CHOICE, claim, cluster, node, SIZE } from "../../../../test/support/cluster-objects.ts";
import { conditionOf } from "../../../api/meta.ts";
import { HOST_KEY_LABEL, hostKeyDigest } from "../../../api/tenancy.ts";
import { bootstrapSecret } from "../../../protocol/bootstrap-token.ts";
import { mayApprove } from "../cluster/tenant/approver.ts";
import { decideClaim } from "./decide.ts";

const MINUTE_MS = 60_000;
const HOST_KEY = `ssh-ed25519 ${Buffer.alloc(51, 1).toString("base64")}`;
const machine = { vmID: "i-1", address: "10.160.0.3", hostKeys: [HOST_KEY] };
const rented = { rental: { name: "r", uid: "uid-r" }, machine };
const rental = { metadata: { name: "r", uid: "uid-r" }, status: { phase: "Active" } };
const entry = { token: "000001.secret" };
const unreachable = { reason: "ProviderUnreachable", message: "no answer" };
const joined = (isReady = true) => node(1, { isReady, labels: { [HOST_KEY_LABEL]: hostKeyDigest(HOST_KEY) } });
const adopting = (status = {}) => ({
  ...claim(1, "Adopting", status),
  spec: { ...claim(1).spec, adoptJoinedNode: true },
});

function decide(subject, observed = {}) {
  const base = {
    cluster: cluster(),
    authority: {},
    siblings: [],
    others: [],
    unreachableMs: 0,
    now: at(0),
    wallMs: 0,
    entry,
    provider: { rental },
    tenant: { binding: {} },
  };
  const decision = decideClaim({ ...base, choice: subject.status.choice, ...observed, claim: subject });
  const { phase } = decision.status;
  return {
    ...decision,
    phase,
    reason: conditionOf(decision.status, "Ready")?.reason,
    did: (decision.actions ?? []).map((action) => action.do),
  };
}

test("a claim waits at max, whoever made it", () => {
  const observed = { cluster: cluster({ workers: { max: 1 } }) };
  expect(decide(claim(2, "Pending"), { ...observed, siblings: [claim(1, "Bidding")] }).reason).toBe("AtMax");
  expect(decide(claim(2, "Pending"), { ...observed, siblings: [claim(1, "Pending")] }).phase).toBe("Bidding");
  expect(decide(claim(257, "Pending"), { siblings: [claim(1)] }).reason).toBe("SubnetTaken");
});

const offer = (name: string, pricePerHour: number, size = {}, available = 1) => ({
  metadata: { name },
  spec: { ...SIZE, pricePerHour, ...size },
  status: { available },
});
const stocks = [
  {
    provider: "a",
    offers: [offer("tiny", 0.1, { memory: "384Mi" }), offer("gone", 0.2, {}, 0), offer("big", 2, { cpus: 4 })],
  },
  { provider: "b", offers: [offer("plain", 3)] },
  { provider: "c", cause: "it does not answer" },
];

test("the cheapest Offer that fits is recorded before anything is rented", () => {
  const { status, did } = decide(claim(1, "Bidding"), { stocks });
  expect([status.phase, status.choice, did]).toEqual([
    "Provisioning",
    { ...CHOICE, provider: "a", offer: "big", pricePerHour: 2 },
    [],
  ]);
});

test("a provider that failed is passed over for a while, unless no other bids", () => {
  const chosen = (observed) =>
    decide(claim(1, "Bidding"), { stocks, cluster: cluster({}, { passedOver: { a: at(0) } }), ...observed }).status
      .choice.provider;
  expect([chosen({ now: at(899) }), chosen({ now: at(900) }), chosen({ stocks: stocks.slice(0, 1) })]).toEqual([
    "b",
    "a",
    "a",
  ]);
});

test("with no bid, each provider's reason is given", () => {
  const { phase, status } = decide(claim(1, "Bidding"), { stocks, cluster: cluster({ maxPricePerHour: 1 }) });
  expect([phase, status.message]).toEqual([
    "Bidding",
    'no provider bids; "a": it is sold out; "b": it costs more than 1; "c": it does not answer',
  ]);
});

test("the vault entry is written before the machine is rented, and a Rental that was observed is never made again", () => {
  expect(decide(claim(1, "Provisioning"), { provider: {}, entry: undefined }).did).toEqual(["addEntry"]);
  expect(decide(claim(1, "Provisioning"), { provider: {} }).did).toContain("rent");
  expect(decide(claim(1, "Provisioning", { rental: rented.rental }), { provider: {} }).phase).toBe("Failed");
  expect(decide(claim(1, "Running", rented), { provider: {} }).phase).toBe("Lost");
});

test("an unreachable provider fails a launch after a while, and never a worker that runs", () => {
  const observed = { provider: unreachable, unreachableMs: 31_000, tenant: { binding: {}, node: joined() } };
  expect(decide(claim(1, "Provisioning"), { ...observed, unreachableMs: 29_000 }).phase).toBe("Provisioning");
  expect(decide(claim(1, "Provisioning"), observed).phase).toBe("Failed");
  expect(decide(claim(1, "Running", rented), observed).phase).toBe("Running");
});

test("the join token is renewed before it expires, and revoked once the Node is Ready", () => {
  const token = bootstrapSecret(entry.token, "group", 15 * MINUTE_MS);
  const after = (minutes: number, more = {}) =>
    decide(claim(1, "Joining", rented), { wallMs: minutes * MINUTE_MS, tenant: { binding: {}, token, ...more } });
  expect([after(7).did, after(8).did, after(8, { node: joined() }).did]).toEqual([[], ["grantToken"], ["revoke"]]);
  expect(after(7).recheckMs).toBeLessThan(2 * MINUTE_MS);
  // A kubelet whose certificate has expired signs in with the token again.
  expect(decide(claim(1, "Running", rented), { tenant: { binding: {}, node: joined(false) } }).did).toEqual([
    "grantToken",
  ]);
});

test("a Node that lacks the receipt's host key is refused", () => {
  expect(decide(claim(1, "Joining", rented), { tenant: { node: node(1) } }).reason).toBe("WrongMachine");
});

/** Lets time pass as the controller would. Returns the second at which the claim ended, if it did. */
function endsAt(phase: string, observedAt: (seconds: number) => object): number | undefined {
  let subject = claim(1, phase, rented);
  for (let seconds = 0; seconds < 3000; seconds += 5) {
    const { status } = decide(subject, { now: at(seconds), ...observedAt(seconds) });
    if (status.phase !== phase) return seconds;
    subject = { ...subject, status };
  }
  return undefined;
}

test("a Node that never joins or stays NotReady is replaced after its deadline", () => {
  expect(endsAt("Joining", () => ({}))).toBe(600);
  expect(endsAt("Running", () => ({ tenant: { node: joined(false) } }))).toBe(300);
  expect(endsAt("Running", (seconds) => ({ tenant: { node: joined(seconds % 250 === 0) } }))).toBeUndefined();
});

test("that clock stops while the tenant can't be reached, or most workers have failed", () => {
  const failing = { node: joined(false) };
  const between = (seconds: number) => seconds > 120 && seconds < 1120;
  expect(endsAt("Running", (seconds) => ({ tenant: between(seconds) ? unreachable : failing }))).toBe(1300);
  expect(endsAt("Running", (seconds) => ({ tenant: { ...failing, massFailure: between(seconds) } }))).toBe(1300);
});

test("a long absence of the manager, or a jump of the wall clock, runs no deadline out", () => {
  const waiting = claim(1, "Running", { ...rented, waited: { spentMs: 0, since: at(0) } });
  expect(decide(waiting, { now: at(86_400), wallMs: 1e13, tenant: { node: joined(false) } }).phase).toBe("Running");
});

test("an adopting claim rents nothing: it runs on a valid receipt, fails on none, and waits for an unreachable provider", () => {
  const verified = decide(adopting(), { provider: { rental, machine } });
  expect(decide({ ...adopting(), status: verified.status }, { tenant: { binding: {}, node: joined() } }).phase).toBe(
    "Running",
  );
  expect(decide(adopting(), { provider: {} })).toMatchObject({ phase: "Failed", did: [] });
  expect(decide(adopting(), { provider: { rental, machine: { reason: "BadReceipt", message: "" } } }).phase).toBe(
    "Failed",
  );
  expect(decide(adopting(), { provider: unreachable, unreachableMs: 1e9 })).toMatchObject({
    phase: "Adopting",
    did: [],
  });
});

test("deletion releases the rental, then the vault entry, then the Node, and takes no failed read for done", () => {
  const deleted = (observed) =>
    decide(claim(1, "Running", rented, { deletionTimestamp: "now" }), { tenant: { node: joined() }, ...observed });
  expect(deleted({}).did).toEqual(["release"]);
  expect(deleted({ provider: {} })).toMatchObject({
    phase: "Released",
    did: ["removeEntry", "deleteNode"],
    release: true,
  });
  for (const failed of ["provider", "entry", "tenant"]) {
    const { did, release } = deleted({ provider: {}, [failed]: unreachable });
    expect([did, release]).toEqual([[], undefined]);
  }
});

const CLIENT = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING = "kubernetes.io/kubelet-serving";
const ITSELF = "system:node:demo-node1";

test.each([
  [true, CLIENT, "system:bootstrap:000001", {}],
  [true, CLIENT, ITSELF, {}],
  [true, SERVING, ITSELF, { serves: ["dns:demo-node1", "ip:10.160.0.3"] }],
  [false, CLIENT, "system:bootstrap:000002", {}],
  [false, CLIENT, "system:node:demo-node2", {}],
  [false, CLIENT, ITSELF, { groups: ["system:nodes", "system:masters"] }],
  [false, SERVING, "system:bootstrap:000001", {}],
  [false, SERVING, ITSELF, { serves: ["ip:10.96.0.1"] }],
  [false, SERVING, ITSELF, { serves: ["dns:kubernetes"] }],
  [false, "kubernetes.io/kube-apiserver-client", ITSELF, {}],
])("approval is %s for %s by %s with %j", (verdict, signerName, username, more) => {
  const ask = (subject) =>
    mayApprove(
      { spec: { signerName, username } },
      { name: ITSELF, groups: ["system:nodes"], serves: [], ...more },
      subject,
    );
  expect(ask(claim(1, "Joining", rented))).toBe(verdict);
  expect([undefined, claim(1, "Provisioning"), claim(1, "Lost", rented)].map(ask)).toEqual([false, false, false]);
});
