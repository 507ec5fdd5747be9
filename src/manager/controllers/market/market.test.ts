import { expect, test } from "vitest";
import { at, cluster, ready, SIZE } from "../../../../test/support/cluster-objects.ts";
import { Offers } from "../../../api/kinds.ts";
import { newEd25519Key, publicKeyLine } from "../../../api/ssh-keys.ts";
import { checkReceipt, signReceipt } from "../../../protocol/receipt.ts";
import { checked } from "./foreign.ts";
import { decideOffer } from "./offer.ts";
import { decideRental } from "./rental/decide.ts";

const key = newEd25519Key();
const machine = { vmID: "i-1", address: "10.0.2.15", hostKeys: ["ssh-ed25519 AAAA"] };
const join = { node: "demo-node1", version: "1.34", tunnel: { network: "10.160.0.0/24", mtu: 1450 } };
const rental = (uid: string, spec = {}, status = {}) => ({
  metadata: { name: uid, namespace: "buyer-a", uid, creationTimestamp: uid },
  spec: { clusterUID: "uid-demo", offer: "small", pricePerHour: 0.6, join, ...spec },
  status,
});
const offer = (spec = {}, status = {}) => ({
  metadata: { name: "small" },
  spec: { ...SIZE, pricePerHour: 0.6, count: 2, ...spec },
  status,
});

test("a receipt holds only under the pinned key, unaltered, and for its own rental", () => {
  const receipt = signReceipt(key, rental("a"), machine);
  const check = (given = receipt, subject = rental("a"), pinned = key) =>
    checkReceipt(given, subject, ` ${publicKeyLine(pinned)} comment\r\n`);
  expect(check()).toEqual(machine);
  expect(check(receipt, rental("a"), newEd25519Key()).message).toContain("pinned key");
  expect(check({ ...receipt, payload: receipt.payload.replace("i-1", "i-2") }).message).toContain("pinned key");
  expect(check(receipt, rental("b")).message).toContain("another rental");
  expect(check(receipt, rental("a", { pricePerHour: 0 })).message).toContain("another rental");
  expect(check(signReceipt(key, rental("a"), { ...machine, hostKeys: [] })).message).toContain("host keys");
});

test("an Offer is sold to the oldest Rentals that meet its terms, and never beyond its count", () => {
  const rentals = [rental("d"), rental("a", { pricePerHour: 0 }), rental("c"), rental("b", {}, { phase: "Failed" })];
  expect(decideOffer({ offer: offer(), holding: ["z"], rentals, hosts: [] }).status).toMatchObject({
    sold: ["z", "c"],
    available: 0,
  });
  expect(decideOffer({ offer: offer({ count: 0 }), holding: ["z"], rentals, hosts: [] }).status.sold).toEqual(["z"]);
  expect(decideOffer({ offer: offer({ namespaces: ["other"] }), holding: [], rentals, hosts: [] }).status.sold).toEqual(
    [],
  );
});

const decide = (subject, observed = {}) =>
  decideRental({ rental: subject, key, image: { metadata: {}, spec: {} }, now: at(0), wallMs: 0, ...observed });

test("a Rental gets a VM only once its Offer has sold it a place", () => {
  expect(decide(rental("a"), { offer: offer({}, { available: 1 }) })).toMatchObject({ status: { phase: "Pending" } });
  expect(decide(rental("a"), { offer: offer({}, { available: 0 }) }).status.message).toBe('Offer "small" is sold out');
  expect(decide(rental("a"), { offer: offer({ pricePerHour: 9 }, { sold: ["a"] }) }).actions).toMatchObject([
    { do: "createVM", spec: SIZE },
  ]);
});

test("only a Cluster of this installation gets a machine for nothing, or one on a Network", () => {
  const free = rental("a", { offer: undefined, size: SIZE, join: { ...join, tunnel: undefined } });
  expect(decide(free).status.phase).toBe("Failed");
  expect(decide(rental("a", { join: free.spec.join }), { offer: offer({}, { sold: ["a"] }) }).status.phase).toBe(
    "Failed",
  );
  expect(decide(free, { cluster: cluster() }).actions).toMatchObject([{ spec: { network: "net" } }]);
  const going = { ...cluster(), metadata: { ...cluster().metadata, deletionTimestamp: "now" } };
  expect(decide(free, { cluster: going })).toMatchObject({ status: { phase: "Failed" }, actions: [] });
});

test("a Rental's VM is never made twice, and another's of its name is left alone", () => {
  const sold = { offer: offer({}, { sold: ["a"] }) };
  expect(decide(rental("a", {}, { vm: { name: "a" } }), sold)).toMatchObject({
    status: { phase: "Failed" },
    actions: [],
  });
  expect(decide(rental("a"), { ...sold, vm: { metadata: { name: "a" } } })).toMatchObject({
    status: { phase: "Failed" },
    actions: [],
  });
});

test("the cost grows by whole minutes, and never falls", () => {
  const vm = { metadata: { ownerReferences: [{ kind: "Rental", controller: true, uid: "a" }] }, status: ready() };
  const after = (seconds: number, cost = 0) =>
    decide(rental("a", {}, { receipt: {}, startedAt: new Date(0).toISOString(), cost }), {
      vm,
      wallMs: seconds * 1000,
    });
  expect([after(59).status.cost, after(150).status.cost, after(150).recheckMs, after(-9000, 0.5).status.cost]).toEqual([
    0, 0.02, 30_000, 0.5,
  ]);
});

test("a Rental that is deleted with its VM orphaned still takes the VM with it", () => {
  const subject = rental("a", {}, { vm: { name: "a", uid: "vm" } });
  const decision = decide(
    { ...subject, metadata: { ...subject.metadata, deletionTimestamp: "now" } },
    { vm: { metadata: { uid: "vm" } } },
  );
  expect(decision).toMatchObject({ release: false, actions: [{ do: "delete", kind: { kind: "VirtualMachine" } }] });
});

test.each([[{ memory: "lots" }], [{ pricePerHour: -1 }], [{ pricePerHour: "1" }]])(
  "another installation's Offer with %j is ignored",
  (flaw) => {
    const metadata = { name: "small", uid: "1", resourceVersion: "1" };
    expect(checked(Offers, { ...offer(), metadata })).toMatchObject({ spec: SIZE });
    expect(checked(Offers, { ...offer(flaw), metadata })).toBeUndefined();
  },
);
