// What each of the console's actions does to one object.
import { VirtualMachines } from "../../api/kinds.ts";
import { type Kind, type KubeObject, keyFor } from "../../api/meta.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { Hearth } from "../../client/hearth.ts";
import { askToRestart, askToStart, askToStop, type WaitOptions } from "../../client/lifecycle.ts";
import type { Session } from "../../client/session.ts";
import { Vm } from "../../client/vm.ts";
import type { Api } from "../../kube/client/api.ts";
import { KINDS, snapshotName, type Target, type TaskRequest } from "../protocol.ts";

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

/** Starts, stops and deletions are done once they are asked for, since the object itself shows how they go. */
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
  const object = await present(api, VirtualMachines, target);
  const vm = new Vm(session, object);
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
      return vm.migrate(request.host, options);
    case "fork":
      return vm.fork({ ...options, count: request.count });
    case "snapshot": {
      const name = snapshotName(request.name, target.name, request.targets.length);
      return vm.snapshot(name, { ...options, memory: request.memory && hasMemory(object) });
    }
  }
}

function hasMemory({ spec, status }: VirtualMachine): boolean {
  return spec.action !== "stop" && status?.phase !== "Stopped";
}
