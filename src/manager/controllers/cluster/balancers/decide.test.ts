import { expect, test } from "vitest";
import { cluster, ready, SITE } from "../../../../../test/support/cluster-objects.ts";
import { decideBalancers } from "./decide.ts";

const service = (spec = {}, status = {}) => ({
  metadata: { name: "web", namespace: "default", uid: "1" },
  spec: { type: "LoadBalancer", ports: [{ port: 80, nodePort: 31_000, protocol: "TCP" }], ...spec },
  status,
});
const slice = (...readyAddresses: string[]) => ({
  metadata: { namespace: "default" },
  service: "web",
  ports: [{ name: "", port: 8080 }],
  readyAddresses,
});

function decide(observed) {
  const empty = { services: [service()], slices: [], balancers: [], takenPorts: [] };
  return decideBalancers({
    cluster: cluster(),
    site: SITE,
    sandbox: { disk: "d", network: {} },
    ...empty,
    ...observed,
  });
}

function running() {
  const [{ name, spec }] = decide({}).actions;
  return { metadata: { name }, spec, status: ready() };
}

test("connections go only to the tenant's own addresses", () => {
  const [{ spec }] = decide({ slices: [slice("10.192.1.2", "10.160.0.9", "192.0.2.1", "169.254.253.2")] }).actions;
  expect(spec.sandbox.balance[0].targets.map(({ address }) => address)).toEqual(["10.160.0.9", "10.192.1.2"]);
});

test("new pods do not restart the balancer", () => {
  const balancer = running();
  const [update] = decide({ balancers: [balancer], slices: [slice("10.192.1.2")] }).actions;
  expect([update.do, update.spec.restartKey]).toEqual(["updateProcess", balancer.spec.restartKey]);
});

test.each([
  [{ services: [service({ restrictsSources: true })] }, "source ranges"],
  [{ services: [service({ ports: [{ port: 22, nodePort: 22, protocol: "TCP" }] })] }, "needs a nodePort"],
  [
    { services: [service({ ports: [{ port: 80, nodePort: 30_000, protocol: "TCP" }] })], takenPorts: [30_000] },
    "is taken",
  ],
])("%j closes the port, and says why", (observed, message) => {
  const { actions, notices } = decide({ ...observed, balancers: [running()] });
  expect([actions.map((action) => action.do), notices[0].message]).toEqual([
    ["delete"],
    expect.stringContaining(message),
  ]);
});

test("a Service that another load balancer serves is left alone", () => {
  expect(decide({ services: [service({ loadBalancerClass: "other" })] }).actions).toEqual([]);
  const theirs = service({}, { loadBalancer: { ingress: [{ ip: "10.160.0.200" }] } });
  expect(decide({ services: [theirs] }).actions).toEqual([]);
});

test("a balancer keeps its port when another Cluster comes to want it", () => {
  const { actions } = decide({ balancers: [running()], takenPorts: [31_000] });
  expect(actions.map((action) => action.do)).toEqual(["setIngress"]);
});
