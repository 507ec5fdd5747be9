// The sources of the images that have short names.

import { readyMadeImage } from "../../api/ready-made-images.ts";
import type { MachineImageSpec } from "../../client/index.ts";
import { parseURL } from "../../system/download/http-get.ts";

const MIRROR_SETTING = "HEARTH_IMAGE_MIRROR";

/** A mirror has each site's files in a folder that is named after the site. */
export function readyMadeSpec(name: string): MachineImageSpec | undefined {
  const spec = readyMadeImage(name)?.spec;
  const mirror = process.env[MIRROR_SETTING];
  if (!mirror || !spec?.url || !spec.checksums) return spec;
  const base = parseURL(mirror, MIRROR_SETTING);
  const mirrored = (url: string): string => {
    const { host, pathname } = new URL(url);
    const copy = new URL(base);
    copy.pathname = `${base.pathname.replace(/\/+$/, "")}/${host}${pathname}`;
    return copy.href;
  };
  return { url: mirrored(spec.url), checksums: mirrored(spec.checksums) };
}
