// What each of the console's actions does to one object.
import { Pools, VirtualMachines } from "../../api/kinds.ts";
import { type Kind, type KubeObject, keyFor } from "../../api/meta.ts";
import { sharesFolders } from "../../api/shares-folders.ts";
import { Hearth } from "../../client/hearth.ts";
import { askToRestart, askToStart, askToStop, type WaitOptions } from "../../client/lifecycle.ts";
import type { Session } from "../../client/session.ts";
import { Vm } from "../../client/vm.ts";
import type { Api } from "../../kube/client/api.ts";
import { KINDS, snapshotName, type Target, type TaskRequest } from "../protocol.ts";
import { isAtRest } from "../vm-state.ts";

/** The very object that the user saw, and never a later one of its name. */
async function find<T extends KubeObject>(api: Api, kind: Kind<T>, target: Target): Promise<T | undefined> {
  const object = await api.get(kind, keyFor(target.name, target.namespace));
  return object?.metadata.uid === target.uid ? object : undefined;
}

export async function present<T extends KubeObject>(api: Api, kind: Kind<T>, target: Target): Promise<T> {
  const object = await find(api, kind, target);
  if (!object) throw new Error(`${kind.kind} "${target.name}" was deleted`);
  return object;
}

export async function machineAt(session: Session, target: Target): Promise<Vm> {
  return new Vm(session, await present(session.api, VirtualMachines, target));
}

/** Starts, stops, resizes and deletions are done once they are asked for, since the object itself shows how they go. */
export async function perform(
  session: Session,
  request: TaskRequest,
  target: Target,
  options: WaitOptions,
): Promise<unknown> {
  const { api } = session;
  const kind: Kind<KubeObject> = KINDS[request.kind];
  if (request.action === "delete") {
    const object = await find(api, kind, target);
    return object && api.delete(kind, object);
  }
  if (request.action === "fork" && request.kind === "Snapshot") {
    const { name, namespace = "" } = (await present(api, kind, target)).metadata;
    return new Hearth({ ...session, namespace }).fork(name, { ...options, count: request.count });
  }
  if (request.action === "claim") {
    const { name: pool, namespace = "" } = (await present(api, Pools, target)).metadata;
    return new Hearth({ ...session, namespace }).run({ ...options, pool, name: request.name });
  }
  if (request.action === "resize") {
    const patch = { metadata: { uid: target.uid }, spec: { size: request.size } };
    return api.patch(Pools, keyFor(target.name, target.namespace), patch);
  }
  const vm = await machineAt(session, target);
  const { object } = vm;
  switch (request.action) {
    case "start":
      return askToStart(api, object);
    case "stop":
      return askToStop(api, object);
    case "restart":
      return askToRestart(api, object);
    case "pause":
    case "resume":
      return vm[request.action](options);
    case "migrate":
      return migrate(vm, request.host, options);
    case "rollback":
      return vm.rollback(request.snapshot, options);
    case "fork":
      return vm.fork({ ...options, count: request.count });
    case "snapshot": {
      const name = snapshotName(request.name, target.name, request.targets.length);
      const memory = request.memory && !isAtRest(object) && !sharesFolders(object);
      return vm.snapshot(name, { ...options, memory });
    }
  }
}

/** The client takes a VM that is on the host already for a success, but nothing has moved. */
async function migrate(vm: Vm, host: string, options: WaitOptions): Promise<void> {
  const lastMigration = vm.object.status?.move?.number;
  await vm.migrate(host, options);
  if (vm.object.status?.move?.number === lastMigration) throw new Error(`it is on host "${host}" already`);
}
