import type { ImageContent } from "../../api/image-content.ts";
import { isDeleting, isReady, type KubeObject, keyFor } from "../../api/meta.ts";
import { getConfirmed } from "../../kube/store.ts";
import type { ManagerContext } from "../context.ts";
import type { Obstacle } from "../obstacle.ts";

/** An image's content, or why no new disk of `user`'s can start from it yet. */
export async function usableImage(
  { api, images }: ManagerContext,
  name: string,
  user: KubeObject,
): Promise<ImageContent | Obstacle> {
  const image = await getConfirmed(api, images, keyFor(name));
  const { namespace = "" } = user.metadata;
  if (!image || isDeleting(image)) {
    const message = `image "${name}" does not exist; "hearth get machineimages" lists those that do`;
    return { reason: "ImageNotFound", message };
  }
  if (image.spec.namespaces && !image.spec.namespaces.includes(namespace)) {
    return { reason: "ImageNotAllowed", message: `image "${name}" does not list ${namespace} in its spec.namespaces` };
  }
  const { phase, message, content } = image.status ?? {};
  if (isReady(image) && content) return content;
  if (phase === "Failed") return { reason: "ImageFailed", message: `image "${name}" failed: ${message}` };
  return { reason: "ImageNotReady", message: `waiting for image "${name}"${message ? `: ${message}` : ""}` };
}
