// Gives agents that are identified by a stream key the keys with which they verify stream tokens.
import { randomBytes } from "node:crypto";
import { Disks, Secrets, secretData } from "../api/kinds.ts";
import { isDeleting, keyFor, keyOf, keyText, ownedBy, parseKey } from "../api/meta.ts";
import {
  ANNOTATIONS,
  hostNamespace,
  hostOf,
  machineOf,
  parentLink,
  parentOf,
  SSH_SECRET,
  sshSecretName,
} from "../api/names.ts";
import type { Disk } from "../api/v1alpha1/disk.ts";
import type { Host } from "../api/v1alpha1/host.ts";
import { isOutdated } from "../kube/client/api.ts";
import { WorkQueue } from "../kube/runtime/queue.ts";
import { HOST_STREAM_SECRET, streamTokenKeyOf } from "../protocol/stream-tokens.ts";
import { messageOf } from "../system/errors.ts";
import type { ManagerContext } from "./context.ts";

/** A root Disk carries its VM's key, since it is on the host whether or not the VM runs. A host has a Secret of its own. */
export function startStreamTokenKeys(context: ManagerContext): void {
  const { api, disks, hosts, log, secrets, vms } = context;
  const rootsOf = disks.index((disk) => [machineOf(disk)?.uid]);

  async function keyDisk(disk: Disk): Promise<unknown> {
    const owner = machineOf(disk);
    const vm = owner && vms.get(owner.key);
    // Whoever wrote the Volume chose the UID, so it counts only if that very VM has it.
    if (!vm || vm.metadata.uid !== owner.uid) return;
    const secret = secrets.get({ ...owner.key, name: sshSecretName(vm) });
    const tokenKey = secret?.data?.[SSH_SECRET.clientKey] && streamTokenKeyOf(secret);
    if (!tokenKey || disk.metadata.annotations?.[ANNOTATIONS.passKey] === tokenKey) return;
    const { resourceVersion } = disk.metadata;
    return api.patch(Disks, keyOf(disk), {
      metadata: { resourceVersion, annotations: { [ANNOTATIONS.passKey]: tokenKey } },
    });
  }

  async function keyHost(host: Host): Promise<unknown> {
    const { name, namespace } = keyFor(HOST_STREAM_SECRET, hostNamespace(host.metadata.name));
    if (!host.status?.streamKey || isDeleting(host) || secrets.get(keyFor(name, namespace))) return;
    return api.create(Secrets, {
      metadata: { name, namespace, ownerReferences: ownedBy(host), ...parentLink(host) },
      data: secretData({ [SSH_SECRET.clientKey]: randomBytes(32).toString("hex") }),
    });
  }

  async function work(text: string): Promise<undefined> {
    const key = parseKey(text);
    const disk = disks.get(key);
    const host = hosts.get(key);
    await (disk ? keyDisk(disk) : host && keyHost(host))?.catch((error) => {
      if (!isOutdated(error)) log.warn({ key: text, cause: messageOf(error) }, "pass key not written");
      throw error;
    });
  }
  const queue = new WorkQueue({ ...context, concurrency: 8, work });
  const enqueue = (object: Disk | Host): void => queue.add(keyText(keyOf(object)));
  disks.onChange(enqueue);
  hosts.onChange(enqueue);
  secrets.onChange((secret) => {
    if (secret.metadata.name === HOST_STREAM_SECRET) queue.add(keyText(keyFor(hostOf(secret))));
    const vm = parentOf(secret);
    if (vm) for (const root of rootsOf(vm.uid)) enqueue(root);
  });
  for (const object of [...hosts.list(), ...disks.list()]) enqueue(object);
}
