import type { Readable } from "node:stream";
import { agentOf } from "../api/health.ts";
import { HostProcesses, Hosts, Snapshots, VirtualMachines } from "../api/kinds.ts";
import { isReady, keyFor } from "../api/meta.ts";
import { ANNOTATIONS, hostNamespace } from "../api/names.ts";
import type { CatalogStatus } from "../api/v1alpha1/catalog.ts";
import type { MachineImage, MachineImageSpec } from "../api/v1alpha1/machine-image.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../api/v1alpha1/volume.ts";
import { openDownload, routeTo } from "../kube/client/agent-streams.ts";
import type { Api } from "../kube/client/api.ts";
import { type QuotaUse, readCatalog, readQuotaUse } from "./allowance.ts";
import { checkOptions, HearthError } from "./errors.ts";
import { type ForkOptions, forkSnapshot, ownFieldsAnnotation } from "./forks.ts";
import { type ImportOptions, importImage } from "./images.ts";
import { keepAlive } from "./keep-alive.ts";
import { withCredential } from "./keys.ts";
import { WAIT_OPTIONS, type WaitOptions } from "./lifecycle.ts";
import { claim, findClaimed, findVm, mayBeRefused, nameTaken } from "./pools.ts";
import type { Session } from "./session.ts";
import { type LogOptions, Vm } from "./vm.ts";
import { createVolume, growVolume, type VolumeOptions } from "./volumes.ts";

export interface CreateOptions {
  name?: string;
  /** A prefix for the server to complete, in place of a name. */
  generateName?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  /** A Pool to take it from. `spec` may then set only its lifetime, keys and what it may reach. */
  pool?: string;
  spec?: VirtualMachineSpec;
  /** The text of .pub or authorized_keys files. They become a Credential that goes with the VM. */
  sshKeys?: (string | Buffer)[];
  /** Has the VM deleted soon after this process ends, however it ends. */
  ephemeral?: boolean;
}

const CREATE_OPTIONS = ["name", "generateName", "labels", "annotations", "pool", "spec", "sshKeys", "ephemeral"];

/** One installation, as seen from one namespace. */
export class Hearth {
  readonly #session: Session;

  constructor(session: Session) {
    this.#session = session;
  }

  get namespace(): string {
    return this.#session.namespace;
  }

  /** The same installation, as seen from another namespace. It shares this one's connections. */
  in(namespace: string): Hearth {
    return new Hearth({ ...this.#session, namespace });
  }

  /** A handle to a VM that has been read already, as from a watch. */
  handle(object: VirtualMachine): Vm {
    return new Vm(this.#session, object);
  }

  /** The API server itself, for the kinds that have no method here. */
  get api(): Api {
    return this.#session.api;
  }

  /** Creates a VM, and does not wait for it. */
  async create(options: CreateOptions = {}): Promise<Vm> {
    checkOptions("a new VM", options, [...CREATE_OPTIONS, ...WAIT_OPTIONS]);
    const { name, generateName = "vm-", labels, pool, spec, sshKeys = [], ephemeral } = options;
    const annotations = {
      ...options.annotations,
      ...(ephemeral && { [ANNOTATIONS.keepAlive]: "0" }),
      ...(spec?.fromSnapshot && ownFieldsAnnotation(spec)),
    };
    const metadata = {
      ...(name === undefined ? { generateName } : { name }),
      namespace: this.namespace,
      labels,
      annotations,
    };
    const object = await withCredential(this.api, { namespace: this.namespace }, sshKeys, async (credential) => {
      const draft = {
        metadata,
        spec: credential ? { ...spec, credentials: [...(spec?.credentials ?? []), credential] } : spec,
      };
      if (pool !== undefined) return claim(this.api, pool, draft);
      if (name !== undefined && (await findClaimed(this.api, this.namespace, name)).length > 0) throw nameTaken(name);
      return this.api.create(VirtualMachines, draft);
    });
    return new Vm(this.#session, object, ephemeral ? keepAlive(this.#session, object) : undefined);
  }

  /** Creates a VM, and resolves when SSH answers. One that does not get there is deleted, since no handle to it is returned. */
  async run(options: CreateOptions & WaitOptions = {}): Promise<Vm> {
    options.signal?.throwIfAborted();
    const vm = await this.create(options);
    try {
      // A claimed VM is Ready already, and its host holds commands back until it has its name and keys.
      if (!isReady(vm.object) || mayBeRefused(options.spec)) await vm.waitUntilReady(options);
      await vm.waitUntilSetUp(options);
      return vm;
    } catch (error) {
      await this.api.delete(VirtualMachines, vm.object).catch(() => {});
      throw error;
    }
  }

  /** Makes VMs from a Snapshot, and resolves when all are Ready. */
  async fork(snapshot: string, options: ForkOptions = {}): Promise<Vm[]> {
    const object = await this.api.get(Snapshots, keyFor(snapshot, this.namespace));
    if (!object)
      throw new HearthError(
        "NotFound",
        `there is no Snapshot "${snapshot}" in namespace ${this.namespace}; "hearth get snapshots" lists them`,
      );
    return (await forkSnapshot(this.#session, object, snapshot, options)).map(
      ({ object, release }) => new Vm(this.#session, object, release),
    );
  }

  async get(name: string): Promise<Vm> {
    const object = await findVm(this.api, this.namespace, name);
    if (!object)
      throw new HearthError(
        "NotFound",
        `there is no VM "${name}" in namespace ${this.namespace}; "hearth get vm" lists them`,
      );
    return new Vm(this.#session, object);
  }

  async list(labels?: Record<string, string>): Promise<Vm[]> {
    const { items } = await this.api.list(VirtualMachines, { namespace: this.namespace, labels });
    return items.map((object) => new Vm(this.#session, object));
  }

  /** Creates a MachineImage, or finds the same one, and resolves when it is Ready. One that had failed is tried again. */
  importImage(name: string, spec: MachineImageSpec, options: ImportOptions = {}): Promise<MachineImage> {
    return importImage(this.api, name, spec, options);
  }

  /** Resolves once it is Ready, or waits for its first VM to choose its host. */
  createVolume(name: string, options: VolumeOptions): Promise<Volume> {
    return createVolume(this.#session, name, options);
  }

  /** Resolves once it has grown, or the VM that has it turns out to need a restart for that. */
  growVolume(name: string, size: string, options: WaitOptions = {}): Promise<Volume> {
    return growVolume(this.#session, name, size, options);
  }

  /** What the namespace uses, beside what its ResourceQuotas allow. */
  quota(): Promise<QuotaUse[]> {
    return readQuotaUse(this.#session);
  }

  /** The images, Networks and folders that are open to the namespace. */
  catalog({ signal }: Pick<WaitOptions, "signal"> = {}): Promise<CatalogStatus> {
    return readCatalog(this.#session, signal);
  }

  /** The output of a HostProcess. Outside a host's namespace, every host is searched for the name. */
  async processLogs(name: string, { follow, lastBytes }: LogOptions = {}): Promise<Readable> {
    const hosts = (await this.api.list(Hosts)).items;
    const hostOf = (namespace?: string): (typeof hosts)[number] | undefined =>
      hosts.find((host) => hostNamespace(host.metadata.name) === namespace);
    const { items } = await this.api.list(HostProcesses, { name, namespace: hostOf(this.namespace) && this.namespace });
    const [process] = items;
    if (!process) throw new HearthError("NotFound", `there is no HostProcess "${name}"; "hearth get hp -A" lists them`);
    if (items.length > 1)
      throw new HearthError(
        "InvalidArgument",
        `several hosts have a HostProcess "${name}"; pick one with -n ${process.metadata.namespace}`,
      );
    const agent = agentOf(hostOf(process.metadata.namespace));
    if (!agent) throw new HearthError("NotRunning", `the host of "${name}" has not reported yet`);
    const route = { ...routeTo(HostProcesses.plural, process, "logs", follow), lastBytes };
    return openDownload(this.#session.connection, agent, route);
  }

  /** Closes the connections. Idle ones never keep a process alive, so this is optional. */
  close(): void {
    this.#session.close();
  }
}
