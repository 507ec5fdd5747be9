// One VM's start: by hearth, as a fork, by libvirt, and by hand.

import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { VirtualMachines } from "../src/api/kinds.ts";
import { API_VERSION, isReady } from "../src/api/meta.ts";
import { waitFor } from "../src/client/wait.ts";
import { READY_MARKER } from "../src/guest/settings.ts";
import { clientOf } from "../test/support/client.ts";
import type { Installation } from "../test/support/installation.ts";
import { until } from "../test/support/wait.ts";
import { bootByHand, copyRun } from "./bare-guest.ts";
import { kubectlApply } from "./kubectl.ts";
import { startLibvirt } from "./libvirt.ts";
import { interleave, type Result, ratio } from "./ratio.ts";
import { watchFor } from "./watch.ts";

const ROUNDS = Number(process.env.HEARTH_BENCH_ROUNDS ?? 21);

export async function benchStart(h: Installation): Promise<Result[]> {
  const hearth = await clientOf(h);
  const { api } = hearth;
  const manifest = join(h.folder, "vm.json");
  const vm = {
    apiVersion: API_VERSION,
    kind: VirtualMachines.kind,
    metadata: { name: "timed", namespace: "default" },
    spec: { stopGraceSeconds: 0 },
  };
  await writeFile(manifest, JSON.stringify(vm));

  async function time(create: () => Promise<unknown>): Promise<{ running: number; command: number }> {
    let runningAt = 0;
    const { reached } = await watchFor(api, VirtualMachines, (seen) => {
      if (seen.status?.phase === "Running") runningAt ||= performance.now();
      return isReady(seen);
    });
    const startedAt = performance.now();
    await create();
    const ready = await reached;
    await (await hearth.get("timed")).exec(["true"]);
    const times = { running: runningAt - startedAt, command: performance.now() - startedAt };
    await api.delete(VirtualMachines, ready);
    await waitFor(api, VirtualMachines, ready, (latest) => !latest);
    return times;
  }

  await h.hearth(["run", "model"]);
  await h.hearth(["snapshot", "model", "warm"]);
  const guest = await copyRun(h);
  await h.hearth(["delete", "vm", "model"]);
  const libvirt = await startLibvirt(h, guest);
  try {
    await libvirt.create((log) =>
      until("libvirt's guest to boot", async () => (await readFile(log, "utf8")).includes(READY_MARKER)),
    );
    const sides = await interleave("start", ROUNDS, {
      hearth: () =>
        time(() => api.create(VirtualMachines, vm)).then(({ running, command }) => ({
          "VMM running": running,
          "cold boot": command,
        })),
      "bare QEMU": () => bootByHand(h, guest, 1),
      fork: async () =>
        (await time(() => api.create(VirtualMachines, { ...vm, spec: { ...vm.spec, fromSnapshot: "warm" } }))).command,
      "virsh create": () => libvirt.create(),
      "kubectl apply": async () => (await time(() => kubectlApply(h, manifest))).command,
    });
    return [
      ratio("Create to VMM running, over virsh create", 0.4, sides["VMM running"], sides["virsh create"]),
      ratio("Create to first command, over bare QEMU", 1.07, sides["cold boot"], sides["bare QEMU"]),
      ratio("kubectl apply to first command, over bare QEMU", 1.25, sides["kubectl apply"], sides["bare QEMU"]),
      ratio("Fork to first command, over a cold boot", 0.22, sides.fork, sides["cold boot"]),
    ];
  } finally {
    await libvirt.stop();
  }
}
