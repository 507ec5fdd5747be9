// What a fork takes from the VM that its Snapshot was made from.
import { ANNOTATIONS } from "./names.ts";
import type { VirtualMachineSpec } from "./virtual-machine.ts";

/** What only one VM can have stays behind, such as its ports, Volumes, place and lifetime. */
export const INHERITED_FIELDS = [
  "cpus",
  "display",
  "accelerator",
  "credentials",
  "entrypoint",
  "network",
  "egress",
  "restartPolicy",
  "stopGraceSeconds",
  "onDrain",
] as const;

/** The API server fills in defaults, so a fork's creator says in this annotation which fields it set itself. */
export function ownFieldsAnnotation(spec: VirtualMachineSpec): Record<string, string> {
  const own = INHERITED_FIELDS.filter((field) => spec[field] !== undefined);
  return { [ANNOTATIONS.ownFields]: own.join(",") };
}
