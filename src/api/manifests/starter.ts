import { MachineImages } from "../kinds.ts";
import { STARTER_IMAGE } from "../names.ts";
import type { Manifest } from "./manifest.ts";

/** The image that every installation has. */
export const STARTER: Manifest = {
  apiVersion: MachineImages.apiVersion,
  kind: MachineImages.kind,
  metadata: { name: STARTER_IMAGE },
  spec: { builtin: "starter" },
};
