// From kubectl apply to an SSH banner, beside the same QEMU run by hand.
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { READY_MARKER } from "../src/agent/microvm/guest-settings.ts";
import { type RunPlan, readPlans } from "../src/agent/microvm/plan.ts";
import { VirtualMachines } from "../src/api/kinds.ts";
import { API_VERSION, isReady } from "../src/api/meta.ts";
import type { Installation } from "../test/support/installation.ts";
import { copyRun } from "./bare-guest.ts";
import { compare } from "./ratio.ts";
import { watchFor } from "./watch.ts";

const BARE_PORT = 2222;

export async function benchStart(h: Installation): Promise<string> {
  const manifest = join(h.folder, "vm.json");
  const vm = {
    apiVersion: API_VERSION,
    kind: VirtualMachines.kind,
    metadata: { name: "timed" },
    spec: { stopGraceSeconds: 0 },
  };
  await writeFile(manifest, JSON.stringify(vm));
  const onlyPlan = async () => (await readPlans(h.home.runs))[0] as RunPlan;

  async function banner(port: number): Promise<void> {
    const socket = await h.island.connect(port);
    const [text] = await once(socket, "data");
    socket.destroy();
    if (!String(text).startsWith("SSH-")) throw new Error(`port ${port} answered "${text}"`);
  }

  async function hearth(): Promise<number> {
    const { reached } = await watchFor(await h.api(), VirtualMachines, isReady);
    const startedAt = performance.now();
    const kubectl = [join(h.home.bin, "kubectl"), "--kubeconfig", h.home.kubeconfig, "apply", "-f", manifest];
    const { status, stderr } = await h.beginInside(kubectl).ended;
    if (status !== 0) throw new Error(stderr);
    await reached;
    await banner((await onlyPlan()).sshPort);
    const taken = performance.now() - startedAt;
    await h.hearth(["delete", "vm", "timed"]);
    return taken;
  }

  // The bare guest gets a real run's files and command line. Only its network differs: with no namespace, it is QEMU's own.
  await h.hearth(["run", "model"]);
  const guest = await copyRun(h);
  await h.hearth(["delete", "vm", "model"]);
  const argv = guest.argv(`user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:${BARE_PORT}-:22`);

  async function bare(): Promise<number> {
    const cwd = await guest.prepare("bare", "1G");
    const startedAt = performance.now();
    const { child, output, ended } = h.beginInside(argv, { cwd });
    const died = ended.then(() => Promise.reject(new Error(`QEMU ended: ${output.stderr}`)));
    try {
      while (!output.stdout.includes(READY_MARKER)) await Promise.race([once(child.stdout, "data"), died]);
      await banner(BARE_PORT);
      return performance.now() - startedAt;
    } finally {
      child.kill("SIGKILL");
      await died.catch(() => {});
    }
  }

  return compare("apply to SSH", 15, 1.25, { hearth, "bare QEMU": bare });
}
