// Fills an installation with simulated hosts, and those with VMs.
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Hosts, MachineImages, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { STARTER_IMAGE } from "../../src/api/names.ts";
import { follow } from "../../src/client/wait.ts";
import { type Api, isApiError } from "../../src/kube/client/api.ts";
import type { Installation } from "../../test/support/installation.ts";
import { until } from "../../test/support/wait.ts";

export const VMS_PER_HOST = 50;
const VM_MIB = 512;
const CLIENTS = 16;
const PROGRESS_MS = 15_000;
const STALL_MS = 600_000;
const HOSTS = fileURLToPath(new URL("hosts.ts", import.meta.url));

export interface Fleet {
  /** Resolves once all are Ready. Rejects if a host is ever overbooked. */
  create(stem: string, count: number): Promise<void>;
  /** Resolves once the first `count` of that stem are gone. */
  remove(stem: string, count: number): Promise<void>;
}

async function inParallel(count: number, task: (index: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const client = async (): Promise<void> => {
    while (next < count) await task(next++);
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
}

/** Shows progress until `done` reaches `count`. */
async function awaitCount(what: string, count: number, done: () => number, more = () => ""): Promise<void> {
  let shownAt = performance.now();
  let movedAt = performance.now();
  let last = "";
  while (done() < count) {
    await delay(50);
    const now = performance.now();
    const line = `scale: ${done()}/${count} ${what}${more()}`;
    if (line !== last) [movedAt, last] = [now, line];
    if (now - movedAt > STALL_MS) throw new Error(`${line}, and no more for ${STALL_MS / 1000} s`);
    if (now - shownAt < PROGRESS_MS) continue;
    shownAt = now;
    console.error(line);
  }
}

/**
 * Adds hosts that have room for exactly `VMS_PER_HOST` each, and resolves to the function that ends them. The real
 * host, "local", only holds the image. `api` and `kubeconfig` are the administrator's.
 */
export async function startHosts(
  site: Installation,
  { api, kubeconfig }: { api: Api; kubeconfig: string },
  count: number,
): Promise<() => Promise<void>> {
  await until("the image", async () => isReady(await api.get(MachineImages, keyFor(STARTER_IMAGE))));
  await api.patch(Hosts, keyFor("local"), { spec: { unschedulable: true } });
  // With what a host keeps back for itself, so that exactly its share of the VMs fits.
  const words = [kubeconfig, `${count}`, `${Math.ceil(((VMS_PER_HOST * VM_MIB + 1536) * 32) / 31)}Mi`];
  const simulated = site.beginInside([process.execPath, "--import", import.meta.resolve("tsx"), HOSTS, ...words]);
  simulated.child.stderr.pipe(process.stderr);
  const end = async (): Promise<void> => {
    simulated.child.kill();
    await simulated.ended;
  };

  const ended = new AbortController();
  const hosts = follow(api, Hosts, {}, ended.signal);
  const thatAre = hosts.index((host) => [isReady(host) && !host.spec.unschedulable ? "ready" : undefined]);
  try {
    await awaitCount("hosts Ready", count, () => thatAre.count("ready"));
    return end;
  } catch (error) {
    await end();
    throw error;
  } finally {
    ended.abort();
  }
}

/** The VMs of one user's default namespace, which are followed until `signal` aborts. */
export function fleetOf(api: Api, signal: AbortSignal): Fleet {
  const vms = follow(api, VirtualMachines, {}, signal);
  const hostOf = ({ status }): string | undefined => (status?.reservation ?? status?.run)?.hostName;
  const on = vms.index((vm) => [hostOf(vm)]);
  const thatAre = vms.index((vm) => [isReady(vm) ? "ready" : undefined, hostOf(vm) && "placed"]);
  let overbooked: string | undefined;
  vms.onChange((vm) => {
    if (on.count(hostOf(vm) ?? "") > VMS_PER_HOST) overbooked = hostOf(vm);
  });

  /** A server that is short of CPU may answer too late, so this can be repeated. */
  const createVM = (name: string): Promise<unknown> =>
    api
      .create(VirtualMachines, { metadata: { name, namespace: "default" }, spec: { memory: `${VM_MIB}Mi` } })
      .catch((error) => isApiError(error, "AlreadyExists") || Promise.reject(error));

  return {
    async create(stem, count) {
      const before = vms.size;
      await Promise.all([
        inParallel(count, (index) => until("a VM to be created", () => createVM(`${stem}-${index}`))),
        awaitCount(
          "VMs Ready",
          count,
          () => thatAre.count("ready") - before,
          () => `, ${thatAre.count("placed") - before} placed, ${vms.size - before} created`,
        ),
      ]);
      if (overbooked) throw new Error(`host "${overbooked}" was overbooked`);
    },
    async remove(stem, count) {
      const before = vms.size;
      await inParallel(count, (index) => api.delete(VirtualMachines, vms.get(keyFor(`${stem}-${index}`, "default"))));
      await awaitCount("VMs gone", count, () => before - vms.size);
    },
  };
}
