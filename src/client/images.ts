import { MachineImages } from "../api/kinds.ts";
import { conditionOf, GROUP, isDeleting, isReady, keyFor } from "../api/meta.ts";
import type { MachineImage, MachineImageSpec } from "../api/v1alpha1/machine-image.ts";
import { type Api, isApiError } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";
import type { WaitOptions } from "./lifecycle.ts";
import { waitFor } from "./wait.ts";

const SOURCE_VERSION = `${GROUP}/source-version`;
/** Reasons for waiting that only a person can remove. */
const HOPELESS = ["PullSecretNotFound", "SourceNotFound", "Unsupported"];

export interface ImportOptions extends WaitOptions {
  /** Anything that changes when the source does. An existing image with another is not taken for this one. */
  version?: string;
}

export async function importImage(
  api: Api,
  name: string,
  spec: MachineImageSpec,
  { signal, onProgress, version }: ImportOptions,
): Promise<MachineImage> {
  const earlier = await api.get(MachineImages, keyFor(name));
  // An image that never had content can be replaced, since no disk is based on it.
  if (earlier && (isDeleting(earlier) || (isHopeless(earlier) && !earlier.status?.content))) {
    await api.delete(MachineImages, earlier);
    await waitFor(api, MachineImages, earlier, (latest) => !latest, signal);
  }
  const annotations = version === undefined ? undefined : { [SOURCE_VERSION]: version };
  const image = await api.create(MachineImages, { metadata: { name, annotations }, spec }).catch(async (error) => {
    const existing = isApiError(error, "AlreadyExists") && (await api.get(MachineImages, keyFor(name)));
    if (!existing) throw error;
    const same = Object.entries(spec).every(
      ([field, value]) =>
        value === undefined || String(value) === String(existing.spec[field as keyof MachineImageSpec]),
    );
    // A VM's disk or a Volume changes, so an earlier copy of it is not the one that was asked for.
    const copied = (spec.fromVirtualMachine ?? spec.fromVolume) && isReady(existing);
    const outdated = copied || (version !== undefined && version !== existing.metadata.annotations?.[SOURCE_VERSION]);
    if (same && !outdated) return existing;
    const why = same ? ", and its source may have changed since" : "";
    throw new HearthError(
      "Failed",
      `image "${name}" already exists${why}; choose another name, or "hearth delete machineimage ${name}" first`,
    );
  });
  const ready = (latest: MachineImage | undefined): boolean => {
    if (!latest) throw new HearthError("Deleted", `image "${name}" was deleted`);
    if (isHopeless(latest))
      throw new HearthError("Failed", `image "${name}" can't be imported: ${latest.status?.message}`);
    if (latest.status?.message) onProgress?.(latest.status.message);
    return isReady(latest);
  };
  return (await waitFor(api, MachineImages, image, ready, signal)) as MachineImage;
}

function isHopeless({ status }: MachineImage): boolean {
  return status?.phase === "Failed" || HOPELESS.includes(conditionOf(status, "Ready")?.reason ?? "");
}
