import { expect, test } from "vitest";
import { at, ready } from "../../../../../test/support/cluster-objects.ts";
import { decideMove } from "./move.ts";

const place = (hostName: string) => ({ hostName, address: hostName, port: 30_001 });
const host = (name: string, spec = {}, status = ready()) => ({
  metadata: { name },
  spec,
  status: { bridged: true, address: name, ...status },
});
const silent = { conditions: [{ type: "Ready", status: "Unknown" }] };
const disk = (hostName: string) => ({
  metadata: { namespace: `host-${hostName}` },
  spec: { folder: {} },
  status: ready(),
});

function decide(status: object, hosts, { ports = [], disks = [], processes = [] } = {}) {
  const hostNamed = (name: string) => hosts.find(({ metadata }) => metadata.name === name);
  const cluster = { metadata: {}, spec: { controlPlane: {} }, status: { endpoint: "old", ...status } };
  const { hostName } = cluster.status.site;
  const observed = {
    cluster,
    hostNamed,
    processes,
    host: hostNamed(hostName),
    disk: disk(hostName),
    away: { disks, pkis: [], processes: [] },
    around: () => ({ hosts, ports, sites: [] }),
    now: at(0),
    wallMs: 0,
  };
  return decideMove(observed, false).status;
}

test("a control plane goes only where its load balancers can keep their ports", () => {
  const processes = [{ spec: { sandbox: { balance: [{ host: 31_600 }] } } }];
  const ports = [{ hostName: "b", port: 31_600 }];
  const hosts = [host("a", { drain: true }), host("b")];
  expect(decide({ site: place("a") }, hosts, { ports, processes }).unmoved.message).toContain("has port 31600");
  expect(decide({ site: place("a") }, [...hosts, host("c")], { ports, processes }).move.to).toEqual(place("c"));
});

test("it returns to the source's data only once the target is powered off or deleted", () => {
  const move = { phase: "Starting", from: { ...place("a"), balancers: [] }, to: place("b") };
  const status = { site: place("b"), move, formerPlaces: [move.from] };
  const withTarget = (...target) => decide(status, [host("a"), ...target], { disks: [disk("a")] });
  expect(withTarget(host("b", {}, silent))).toEqual({});
  for (const returned of [withTarget(host("b", { fence: "PoweredOff" }, silent)), withTarget()])
    expect(returned).toMatchObject({ site: place("a"), move: undefined, formerPlaces: [] });
  expect(decide(status, [host("a")])).toEqual({});
});
