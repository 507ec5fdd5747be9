import { expect, test, vi } from "vitest";
import { bench } from "../../../../test/simulation/bench.ts";
import { isUnreachable } from "../../../api/health.ts";
import { Hosts, Leases } from "../../../api/kinds.ts";
import { keyFor } from "../../../api/meta.ts";
import { hostNamespace } from "../../../api/names.ts";
import { renewLease } from "../../../kube/runtime/lease.ts";
import { createManagerContext } from "../../context.ts";
import { startHostMonitor } from "./monitor.ts";

test("heartbeats cost no reconcile, and a host is unreachable 40 s after its last", async () => {
  const { runtime, server, advance } = bench();
  const onReconciled = vi.fn();
  await server.create(Hosts, { metadata: { name: "one" } });
  const context = createManagerContext({ ...runtime, onReconciled });
  await context.synced();
  startHostMonitor(context);
  const key = keyFor("one", hostNamespace("one"));
  for (let beat = 0; beat < 21; beat++) {
    await advance(8000);
    await renewLease(runtime, key, server.peek(Leases, key), { holderIdentity: "one", leaseDurationSeconds: 40 });
  }
  expect(onReconciled.mock.calls.length).toBeLessThan(10);
  await advance(39_900);
  expect(isUnreachable(server.peek(Hosts, keyFor("one")))).toBe(false);
  await advance(200);
  expect(isUnreachable(server.peek(Hosts, keyFor("one")))).toBe(true);
});
