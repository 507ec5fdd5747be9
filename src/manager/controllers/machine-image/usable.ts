import type { Blocker } from "../../../api/blocker.ts";
import { imageNamespaces, sourceNamespace } from "../../../api/image-access.ts";
import { Namespaces } from "../../../api/kinds.ts";
import { isDeleting, isReady, type KubeObject, keyFor } from "../../../api/meta.ts";
import { STARTER_IMAGE } from "../../../api/names.ts";
import { READY_MADE_IMAGES, readyMadeImage } from "../../../api/ready-made-images.ts";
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
    return { reason: "ImageNotFound", message: `image "${name}" does not exist; ${howToGet(name)}` };
  }
  if (imageNamespaces(image.spec)?.includes(namespace) === false) {
    return { reason: "ImageNotAllowed", message: `image "${name}" does not list ${namespace} in its spec.namespaces` };
  }
  if (await isForEarlierNamespace(api, image, user)) {
    const message = `image "${name}" was copied from ${image.spec.fromVolume ? "a Volume" : "a VM"} of an earlier namespace named ${namespace}; import it again, or open it with "*"`;
    return { reason: "ImageNotAllowed", message };
  }
  const { phase, message, content } = image.status ?? {};
  if (isReady(image) && content) return content;
  if (phase === "Failed") return { reason: "ImageFailed", message: `image "${name}" failed: ${message}` };
  return { reason: "ImageNotReady", message: `waiting for image "${name}"${message ? `: ${message}` : ""}` };
}

function howToGet(name: string): string {
  if (name === STARTER_IMAGE) return '"hearth up" brings it back';
  if (readyMadeImage(name)) return `an administrator gets it with "hearth image import ${name}"`;
  const releases = READY_MADE_IMAGES.map((image) => image.name).filter((each) => each.startsWith(`${name}-`));
  const others =
    releases.length > 0 ? `name a release, as in ${releases.join(" or ")}` : '"hearth image list" shows those that do';
  return `${others}, and a container image needs a tag: ${name}:latest`;
}

/** A copy outlives its source's namespace, and whoever gets that name next must not get the source's secrets. */
async function isForEarlierNamespace(api: Api, { spec, metadata }: MachineImage, user: KubeObject): Promise<boolean> {
  const namespace = sourceNamespace(spec);
  if (!namespace || !imageNamespaces(spec)) return false;
  if (user.workspace || user.metadata.namespace !== namespace) return false;
  const current = await api.get(Namespaces, keyFor(namespace));
  return current !== undefined && current.metadata.creationTimestamp > metadata.creationTimestamp;
}
