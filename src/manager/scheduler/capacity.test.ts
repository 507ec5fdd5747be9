import fc from "fast-check";
import { expect, test } from "vitest";
import { bench } from "../../../test/simulation/bench.ts";
import { VirtualMachines } from "../../api/kinds.ts";
import { keyFor } from "../../api/meta.ts";
import { reservationsOf } from "../../api/reservations.ts";
import { Cache } from "../../kube/runtime/cache.ts";
import { trackCapacity } from "./capacity.ts";

const HOSTS = ["a", "b"];
const port = (host) => ({ host, guest: 80, protocol: "TCP", address: "0.0.0.0" });
const change = fc.record({
  name: fc.constantFrom("x", "y", "z"),
  hostName: fc.constantFrom(...HOSTS, undefined),
  amount: fc.integer({ min: 1, max: 4 }),
  isDeleted: fc.boolean(),
});

test("the running totals equal a sum over the other VMs, whatever has changed", async () => {
  const property = fc.asyncProperty(fc.array(change, { maxLength: 12 }), async (changes) => {
    const { runtime, server, advance, abort } = bench();
    const vms = new Cache(runtime, VirtualMachines);
    const candidateFor = trackCapacity(vms);
    for (const { name, hostName, amount, isDeleted } of changes) {
      const vm =
        server.peek(VirtualMachines, keyFor(name, "default")) ??
        (await server.create(VirtualMachines, { metadata: { name, namespace: "default" }, spec: {} }));
      const reservation = hostName && { hostName, memoryBytes: 100 * amount };
      const status = { reservation, cpus: amount, ports: [port(8000 + amount)] };
      const stored = await server.replaceStatus(VirtualMachines, { ...vm, status });
      if (isDeleted) await server.delete(VirtualMachines, stored);
      await advance();

      for (const host of HOSTS) {
        const others = vms
          .list()
          .filter((each) => each.metadata.name !== name && reservationsOf(each)[0]?.hostName === host);
        const cpus = others.reduce((sum, other) => sum + other.status.cpus, 0);
        const found = candidateFor({ metadata: { name: host } }, vm);
        expect([found.usedCpus, found.usedBytes]).toEqual([cpus, 100 * cpus]);
        expect(found.isTaken(port(8000 + amount))).toBe(others.some((other) => other.status.cpus === amount));
      }
    }
    abort.abort();
  });
  await fc.assert(property, { numRuns: 40 });
});
