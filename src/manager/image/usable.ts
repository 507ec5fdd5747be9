import type { ImageContent } from "../../api/image-content.ts";
import type { MachineImage } from "../../api/machine-image.ts";
import { isDeleting, isReady } from "../../api/meta.ts";

/** An image's content, or why no new disk can start from it yet. */
export function usableImage(name: string, image: MachineImage | undefined): ImageContent | string {
  if (!image || isDeleting(image))
    return `image "${name}" does not exist; "hearth get machineimages" lists those that do`;
  if (isReady(image) && image.status?.content) return image.status.content;
  return `waiting for image "${name}"${image.status?.message ? `: ${image.status.message}` : ""}`;
}
