import type { Blocker } from "../../../api/blocker.ts";
import { imageNamespaces } from "../../../api/image-access.ts";
import { isDeleting, isReady, type KubeObject, keyFor } from "../../../api/meta.ts";
import { STARTER_IMAGE } from "../../../api/names.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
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
  const { phase, message, content } = image.status ?? {};
  if (isReady(image) && content) return content;
  if (phase === "Failed") return { reason: "ImageFailed", message: `image "${name}" failed: ${message}` };
  return { reason: "ImageNotReady", message: `waiting for image "${name}"${message ? `: ${message}` : ""}` };
}
