import type { Blocker } from "../../../api/blocker.ts";
import { imageNamespaces, parseReference } from "../../../api/image-access.ts";
import { Namespaces } from "../../../api/kinds.ts";
import { isDeleting, isReady, type KubeObject, keyFor } from "../../../api/meta.ts";
import { STARTER_IMAGE } from "../../../api/names.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { MachineImage } from "../../../api/v1alpha1/machine-image.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import type { Api } from "../../../kube/client/api.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";

/** An image's content, or why no new disk of `user`'s can start from it yet. */
export async function usableImage(
  { api, images }: ManagerContext,
  name: string,
  user: KubeObject,
): Promise<ImageContent | Blocker> {
  const image = await getConfirmed(api, images, keyFor(name));
  const namespace = fullNamespace(user);
  if (!image || isDeleting(image)) {
    const others = `"hearth get machineimages" lists those that do, and a container image needs a tag: ${name}:latest`;
    const fix = name === STARTER_IMAGE ? '"hearth up" brings it back' : others;
    return { reason: "ImageNotFound", message: `image "${name}" does not exist; ${fix}` };
  }
  if (imageNamespaces(image.spec)?.includes(namespace) === false) {
    return { reason: "ImageNotAllowed", message: `image "${name}" does not list ${namespace} in its spec.namespaces` };
  }
  if (await isForEarlierNamespace(api, image, user)) {
    const message = `image "${name}" was copied from a VM of an earlier namespace named ${namespace}; import it again, or open it with "*"`;
    return { reason: "ImageNotAllowed", message };
  }
  const { phase, message, content } = image.status ?? {};
  if (isReady(image) && content) return content;
  if (phase === "Failed") return { reason: "ImageFailed", message: `image "${name}" failed: ${message}` };
  return { reason: "ImageNotReady", message: `waiting for image "${name}"${message ? `: ${message}` : ""}` };
}

/** A copy of a VM outlives the VM's namespace, and whoever gets that name next must not get the VM's secrets. */
async function isForEarlierNamespace(api: Api, { spec, metadata }: MachineImage, user: KubeObject): Promise<boolean> {
  if (!spec.fromVirtualMachine || !imageNamespaces(spec)) return false;
  const { namespace } = parseReference(spec.fromVirtualMachine);
  if (user.workspace || user.metadata.namespace !== namespace) return false;
  const current = await api.get(Namespaces, keyFor(namespace));
  return current !== undefined && current.metadata.creationTimestamp > metadata.creationTimestamp;
}
