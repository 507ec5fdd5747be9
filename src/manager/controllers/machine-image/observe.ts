import type { Blocker } from "../../../api/blocker.ts";
import { agentOf } from "../../../api/health.ts";
import { parseReference } from "../../../api/image-access.ts";
import { Disks, Secrets } from "../../../api/kinds.ts";
import { isDeleting, isReady, type Key, keyFor } from "../../../api/meta.ts";
import {
  ANNOTATIONS,
  childrenOf,
  DOCKER_CONFIG,
  diskName,
  hostNamespace,
  hostOf,
  parentOf,
  SYSTEM_NAMESPACE,
} from "../../../api/names.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { MachineImage } from "../../../api/v1alpha1/machine-image.ts";
import { keyIn } from "../../../api/workspaces.ts";
import { isApiError } from "../../../kube/client/api.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { whyUnavailable } from "../host/availability.ts";
import { orderFromVM, orderFromVolume } from "./copied.ts";
import type { Order } from "./order.ts";

export interface ObservedImage {
  image: MachineImage;
  /** If the Disk is absent, a live read has confirmed that. */
  disk?: Disk;
  /** Observed only while there is no Disk. */
  order?: Order | Blocker;
  /** The registry login, in base64. Observed only while the host needs a copy and has none. */
  login?: { dockerConfig: string } | Blocker;
  /** Whether the host has a copy of the login. */
  loginCopied: boolean;
  /** The image's Disks on other hosts. During deletion, a live read confirms that there are none. */
  copies: Disk[];
  /** The copies that Volumes are waiting for. */
  wanted: Order[];
  /** Every host that had the image has been removed. */
  hostsAreGone: boolean;
}

export function createImageObserver(context: ManagerContext): (image: MachineImage) => Promise<ObservedImage> {
  const disksOf = context.disks.index((disk) => [disk.spec.image?.copyOf && parentOf(disk)?.uid]);
  const awaiting = context.volumes.index(({ spec, status }) => [
    status?.sizeBytes === undefined ? `${spec.image}/${status?.hostName}` : undefined,
  ]);
  return async (image) => {
    const { hostName, content } = image.status ?? {};
    const cached = disksOf(image.metadata.uid);
    // Before the finalizer is removed, confirm with a live read that no Disk is left.
    const lastLook = isDeleting(image) && cached.length === 0;
    const all = lastLook ? (await context.api.list(Disks, { labels: childrenOf(image) })).items : cached;
    const copies = all.filter(({ spec }) => spec.image?.copyOf);
    const holders = [hostName, ...copies.filter(isReady).map(hostOf)].map((name) =>
      name ? context.hosts.get(keyFor(name)) : undefined,
    );
    const agent = agentOf(holders.find(isReady) ?? holders[0]);
    const supplied = new Set([hostName, ...copies.map(hostOf)]);
    const lacking = context.hosts
      .list()
      .map(({ metadata }) => metadata.name)
      .filter((host) => !supplied.has(host) && awaiting.count(`${image.metadata.name}/${host}`) > 0);
    const wanted =
      agent && content ? lacking.map((host) => ({ hostName: host, image: { copyOf: { agent, content } } })) : [];
    return { ...(await observeImport(context, image)), copies, wanted, hostsAreGone: !holders.some(Boolean) };
  };
}

async function observeImport(
  context: ManagerContext,
  image: MachineImage,
): Promise<Omit<ObservedImage, "copies" | "wanted" | "hostsAreGone">> {
  const { api, disks, secrets } = context;
  const hostName = image.status?.hostName;
  const key = hostName === undefined ? undefined : keyFor(diskName(image), hostNamespace(hostName));
  const disk = key && (await getConfirmed(api, disks, key));
  const loginCopied = key !== undefined && secrets.get(key) !== undefined;
  const { pullSecret } = image.spec;
  const over = isDeleting(image) || isReady(disk) || disk?.status?.phase === "Failed";
  const login = pullSecret && !over && !loginCopied ? await readLogin(context, pullSecret) : undefined;
  const order = disk || over ? undefined : await orderFor(context, image);
  return { image, disk, order, login, loginCopied };
}

function referenceKey(reference: string): Key {
  const { namespace, name } = parseReference(reference);
  return keyIn(namespace, name);
}

async function readLogin({ api }: ManagerContext, reference: string): Promise<ObservedImage["login"]> {
  const key = referenceKey(reference);
  const secret = await api
    .get(Secrets, key)
    .catch((error) => (isApiError(error, "Forbidden") ? "forbidden" : Promise.reject(error)));
  if (secret === "forbidden") {
    return {
      reason: "PullSecretNotFound",
      message: `the manager may not read Secrets in ${key.namespace}; keep the login in ${SYSTEM_NAMESPACE}`,
    };
  }
  const dockerConfig = secret?.data?.[DOCKER_CONFIG];
  if (dockerConfig) return { dockerConfig };
  const fault = secret ? `has no ${DOCKER_CONFIG}` : "does not exist";
  const message = `Secret "${key.name}" in ${key.namespace} ${fault}; make it with "hearth kubectl create secret docker-registry"`;
  return { reason: "PullSecretNotFound", message };
}

async function orderFor(context: ManagerContext, image: MachineImage): Promise<Order | Blocker> {
  const { fromVirtualMachine, fromVolume, pullSecret, hostName: pinned, namespaces: _, ...source } = image.spec;
  const copied = fromVirtualMachine ?? fromVolume;
  if (copied) {
    const order = await (fromVolume ? orderFromVolume : orderFromVM)(context, referenceKey(copied));
    if (isBlocker(order)) return order;
    if (pinned && pinned !== order.hostName) {
      const message = `spec.hostName is "${pinned}", but the ${fromVolume ? "Volume" : "VM"} is on host "${order.hostName}"`;
      return { reason: "NoHost", message };
    }
    return { ...order, image: { ...order.image, ...source } };
  }
  // A path means nothing on an arbitrary host.
  const isFile = source.path !== undefined || /^(\/|oci:|oci-archive:|docker-archive:)/.test(source.oci ?? "");
  const all = context.hosts.list();
  const first = all.length === 1 ? all[0] : all.find(runsControlPlane);
  const only = image.status?.hostName ?? pinned ?? (isFile || source.builtin ? first?.metadata.name : undefined);
  if (isFile && !only && all.length > 0) {
    return { reason: "NoHost", message: "set spec.hostName, or --host, to the host that has the file" };
  }
  const hosts = all.filter(({ metadata }) => !only || metadata.name === only);
  const host = hosts.find((candidate) => !whyUnavailable(candidate)) ?? hosts.find(isReady);
  if (host) return { hostName: host.metadata.name, image: { ...source, pullSecret: pullSecret && diskName(image) } };
  const absent = only ? `there is no host "${only}"` : "there are no hosts";
  return { reason: "NoHost", message: (hosts[0] && whyUnavailable(hosts[0])) ?? absent };
}

/** On an existing Kubernetes cluster, this is false for every host. */
function runsControlPlane({ metadata, status }: Host): boolean {
  return !metadata.annotations?.[ANNOTATIONS.hostKey] && status?.address !== undefined && !status.streamKey;
}
