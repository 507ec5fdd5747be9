// A write that is held up on its way may land after its reason has gone.

import { afterEach, expect, test, vi } from "vitest";
import { Clusters, MicroVMs, NodeClaims, Secrets } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { grantBinding, grantToken, NODE_USER, newToken } from "../../src/manager/controllers/cluster/tenant/join.ts";
import { RoleBindings } from "../../src/manager/controllers/cluster/tenant/kinds.ts";
import { play, settle } from "./schedule.ts";
import { MemoryRuns } from "./stand-ins/runs.ts";
import { World } from "./world.ts";

afterEach(() => vi.restoreAllMocks());

test("late rights to join are revoked: a joined worker's token, and all of a worker that has gone", async () => {
  const world = new World(0);
  await world.start();
  const cluster = await world.api.create(Clusters, {
    metadata: keyFor("demo", "default"),
    spec: { workers: { min: 1 } },
  });
  await settle(world);
  const tenant = world.tenantOf(cluster);
  const [joined] = world.api.all(NodeClaims);
  expect(isReady(joined)).toBe(true);

  const gone = { ...joined, metadata: { name: "demo-node900" } };
  for (const claim of [joined, gone]) await grantToken(tenant, claim, newToken("demo", claim.metadata.name), 0);
  await grantBinding(tenant, gone);
  await settle(world);
  expect(tenant.api.all(Secrets)).toEqual([]);
  const subjects = tenant.api.all(RoleBindings).map(({ subjects }) => subjects[0].name);
  expect(subjects.filter((name) => name.startsWith(NODE_USER))).toEqual([NODE_USER + joined.metadata.name]);
});

test("a rollback resumes the guest, though the run before it was slow to mark its root as used", async () => {
  const { markRootAsUsed } = MemoryRuns.prototype;
  const world = await play(
    {
      name: "a second rollback overtakes the first",
      outcome: { web: "Running" },
      async play({ world: { api, doomed, events }, createVM, editVM, guestOf, takeSnapshot, until, vm, wait }) {
        await createVM("web");
        await guestOf("web");
        await takeSnapshot("good", "web");
        vi.spyOn(MemoryRuns.prototype, "markRootAsUsed").mockImplementationOnce(async function (plan) {
          await editVM("web", { rollback: { snapshot: "good", key: "second" } });
          // Only a run that has lost its MicroVM is removed beside a reconcile.
          const [microVM] = api.all(MicroVMs);
          doomed.add(microVM.metadata.uid);
          api.force(microVM);
          await Promise.race([new Promise((resolve) => events.once("rolledBack", resolve)), wait(120_000)]);
          await markRootAsUsed.call(this, plan);
        });
        await editVM("web", { rollback: { snapshot: "good", key: "first" } });
        await until("the second rollback to end", () => {
          const { key, phase } = vm("web").status.rollback ?? {};
          return key === "second" && phase === "Done";
        });
        expect((await guestOf("web")).plan.restored).toBe(true);
      },
    },
    0,
  );
  expect(world.violation).toBeUndefined();
});
