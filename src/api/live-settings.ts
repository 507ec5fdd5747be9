// The settings that change while a guest runs. The manager and the agent compare them by a digest.
import { shortID } from "./names.ts";
import type { MicroVMSpec } from "./v1alpha1/microvm.ts";

export type EgressPolicy = Pick<MicroVMSpec, "egress" | "allow">;

export function policyDigest({ egress, allow = [] }: EgressPolicy): string {
  return shortID(JSON.stringify([egress, allow.map(({ to, ports }) => [to, ports])]));
}
