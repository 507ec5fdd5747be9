// One namespace's VM, while another's flood arrives.
import { VirtualMachines } from "../src/api/kinds.ts";
import type { Installation } from "../test/support/installation.ts";
import { median, type Result } from "./ratio.ts";
import { watchFor } from "./watch.ts";

const FLOOD = 2000;
const CREATORS = 4;

export async function benchFairness(h: Installation): Promise<Result[]> {
  const api = await h.api();
  await h.hearth(["kubectl", "create", "namespace", "flood"]);
  let made = 0;
  async function timeOne(): Promise<number> {
    const name = `timed-${made++}`;
    const isRunning = ({ metadata, status }) => metadata.name === name && status?.phase === "Running";
    const { reached } = await watchFor(api, VirtualMachines, isRunning, { namespace: "default" });
    const startedAt = performance.now();
    const vm = await api.create(VirtualMachines, {
      metadata: { name, namespace: "default" },
      spec: { stopGraceSeconds: 0 },
    });
    await reached;
    const takenMs = performance.now() - startedAt;
    await h.hearth(["delete", "vm", vm.metadata.name]);
    return takenMs;
  }

  await timeOne();
  const usual = [];
  for (let round = 0; round < 7; round++) usual.push(await timeOne());
  let next = 0;
  async function flood(): Promise<void> {
    while (next < FLOOD) {
      const metadata = { name: `huge-${next++}`, namespace: "flood" };
      await api.create(VirtualMachines, { metadata, spec: { memory: "4Ti" } });
    }
  }
  const arriving = Promise.all(Array.from({ length: CREATORS }, flood));
  const last = { workspace: "", namespace: "flood", name: `huge-${FLOOD - 1}` };
  const during = [];
  do during.push(await timeOne());
  while (!(await api.get(VirtualMachines, last))?.status);
  await arriving;
  return [
    {
      title: `A VM Running while ${FLOOD} unplaceable ones arrive in another namespace, over its usual time`,
      value: median(during) / median(usual),
      unit: "x",
      target: 3,
      sides: [
        { name: "during the flood", samples: during },
        { name: "usual", samples: usual },
      ],
      sideUnit: "ms",
      detail: `the slowest of ${during.length} took ${(Math.max(...during) / median(usual)).toFixed(2)}x`,
    },
  ];
}
