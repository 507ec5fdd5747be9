// The life of sandboxes. All of it is in their VMs, and the manager enforces their timeouts.

import { VirtualMachines } from "../api/kinds.ts";
import { keyOf } from "../api/meta.ts";
import { LABELS, OBJECT_NAME } from "../api/names.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../api/v1alpha1/virtual-machine.ts";
import type { CreateOptions, Hearth } from "../client/hearth.ts";
import type { WaitOptions } from "../client/lifecycle.ts";
import { findVm } from "../client/pools.ts";
import { waitFor } from "../client/wait.ts";
import { isApiError } from "../kube/client/api.ts";
import type { Cache, Index } from "../kube/runtime/cache.ts";
import { GatewayError } from "./errors.ts";
import type { SandboxRecord } from "./record.ts";
import { endAtMs, idOf, recordAnnotation, recordOf, startedAtMs, stateOf } from "./record.ts";

/** If the gateway dies while a sandbox starts, this much is added to its life. */
const STARTUP_SECONDS = 600;
const LEAST_RESUMED_SECONDS = 300;

interface ResumeOptions {
  timeout: number;
  memory?: boolean;
  onExpiry?: SandboxRecord["onExpiry"];
}

/** The ttlSeconds that end this many seconds from now. */
function ttlFor(vm: VirtualMachine, seconds: number): number {
  return Math.max(1, Math.ceil((Date.now() - startedAtMs(vm)) / 1000 + seconds));
}

export class Sandboxes {
  readonly #hearth: Hearth;
  readonly #vms: Cache<VirtualMachine>;
  readonly #withID: Index<VirtualMachine>;

  constructor(hearth: Hearth, vms: Cache<VirtualMachine>) {
    this.#hearth = hearth;
    this.#vms = vms;
    this.#withID = vms.index((vm) => [idOf(vm)]);
  }

  /** From the watch, which has this gateway's own changes at once, and another's a moment later. */
  peek(id: string): VirtualMachine | undefined {
    return this.#withID(id).find((vm) => stateOf(vm) !== "gone");
  }

  all(): VirtualMachine[] {
    return this.#vms.list().filter((vm) => idOf(vm) && stateOf(vm) !== "gone");
  }

  /** Reads it from the API server. */
  async find(namespace: string, id: string): Promise<VirtualMachine | undefined> {
    const vm = id.length <= 63 && OBJECT_NAME.test(id) ? await findVm(this.#hearth.api, namespace, id) : undefined;
    return vm && idOf(vm) === id && stateOf(this.#remember(vm)) !== "gone" ? vm : undefined;
  }

  async get(namespace: string, id: string): Promise<VirtualMachine> {
    const vm = await this.find(namespace, id);
    if (!vm) throw new GatewayError(404, `sandbox "${id}" was not found`);
    return vm;
  }

  async list(namespace: string): Promise<VirtualMachine[]> {
    const { items } = await this.#hearth.api.list(VirtualMachines, { namespace, labels: { [LABELS.sandbox]: true } });
    return items.filter((vm) => idOf(vm) && stateOf(vm) !== "gone");
  }

  /** Its timeout counts from when it is Ready. A second call with the same id resolves to the first one's sandbox. */
  async create(
    namespace: string,
    id: string,
    record: SandboxRecord,
    options: CreateOptions & WaitOptions,
  ): Promise<VirtualMachine> {
    const spec: VirtualMachineSpec = {
      ...options.spec,
      onExpiry: "Delete",
      ttlSeconds: record.timeout + STARTUP_SECONDS,
    };
    const marks = { name: id, labels: { [LABELS.sandbox]: "true" }, annotations: recordAnnotation(record) };
    const vm = await this.#hearth
      .in(namespace)
      .run({ ...options, ...marks, spec })
      .catch(async (error) => {
        if (!isApiError(error, "AlreadyExists")) throw error;
        const earlier = this.#hearth.handle(await this.get(namespace, id));
        await earlier.waitUntilReady({ signal: options.signal });
        return earlier;
      });
    // A claim's time is recorded a moment after it is made.
    const isTimed = (latest: VirtualMachine | undefined): boolean =>
      !latest?.status?.pooled || latest.status.claimedAt !== undefined;
    const timed = isTimed(vm.object)
      ? vm.object
      : await waitFor(this.#hearth.api, VirtualMachines, vm.object, isTimed, options.signal);
    return this.setTimeout(timed ?? vm.object, record.timeout);
  }

  setTimeout(vm: VirtualMachine, seconds: number, onExpiry = recordOf(vm).onExpiry): Promise<VirtualMachine> {
    return this.#edit(vm, { onExpiry, ttlSeconds: ttlFor(vm, seconds) });
  }

  async extendTimeout(vm: VirtualMachine, seconds: number): Promise<VirtualMachine> {
    return (endAtMs(vm) ?? 0) >= Date.now() + seconds * 1000 ? vm : this.setTimeout(vm, seconds);
  }

  /** A paused sandbox has no timeout. */
  async pause(vm: VirtualMachine, { memory }: { memory: boolean }): Promise<void> {
    const handle = this.#hearth.handle(await this.#edit(vm, { ttlSeconds: null }));
    try {
      await (memory ? handle.pause() : handle.stop());
    } catch (error) {
      await this.#edit(vm, { ttlSeconds: vm.spec.ttlSeconds }).catch(() => {});
      throw error;
    }
    this.#remember(handle.object);
  }

  /** With `memory` false it boots from its disk, whatever was saved. If the resume fails, the sandbox is kept. */
  async resume(vm: VirtualMachine, { timeout, memory, onExpiry }: ResumeOptions): Promise<VirtualMachine> {
    const handle = this.#hearth.handle(await this.setTimeout(vm, timeout + STARTUP_SECONDS, "Pause"));
    const { spec, status } = handle.object;
    if (memory === false) await handle.restart();
    else if (spec.action === "stop" || status?.phase === "Stopped") await handle.start();
    else await handle.resume();
    return this.setTimeout(handle.object, timeout, onExpiry);
  }

  /** For traffic that finds it paused. Its owner meant to keep it, so it then pauses again, and is never deleted. */
  wake(vm: VirtualMachine): Promise<VirtualMachine> {
    return this.resume(vm, { timeout: Math.max(recordOf(vm).timeout, LEAST_RESUMED_SECONDS), onExpiry: "Pause" });
  }

  /** Its disk goes too, so the guest has nothing to shut down for. */
  async kill(vm: VirtualMachine): Promise<void> {
    const { api } = this.#hearth;
    await this.#edit(vm, { stopGraceSeconds: 0 });
    await api.delete(VirtualMachines, vm);
    const going = await api.get(VirtualMachines, keyOf(vm));
    if (going) this.#remember(going);
  }

  async #edit(vm: VirtualMachine, spec: object): Promise<VirtualMachine> {
    return this.#remember(
      await this.#hearth.api.patch(VirtualMachines, keyOf(vm), { metadata: { uid: vm.metadata.uid }, spec }),
    );
  }

  #remember(vm: VirtualMachine): VirtualMachine {
    this.#vms.offer(vm);
    return vm;
  }
}
