// What would keep a VM from starting again. An edit that waits for a start is checked when it is made.
import type { Blocker } from "../../../api/blocker.ts";
import { type Condition, condition } from "../../../api/meta.ts";
import { DEFAULT_VMM } from "../../../vmm/capabilities.ts";
import { isBlocker } from "../../blocker.ts";
import { tooLargeFor } from "../../scheduler/place.ts";
import { mountBlocker } from "./mounts.ts";
import type { ObservedVM } from "./observe.ts";
import { memoryBytesOf } from "./settings.ts";
import { maximumBlocker, tooSmall } from "./size.ts";
import { unsupported } from "./unsupported.ts";

export type NextStartInput = Pick<ObservedVM, "vm" | "image" | "root" | "volumes" | "shares" | "host">;

export function nextStartRefusal(input: NextStartInput): Condition | undefined {
  const blocker = nextStartBlocker(input);
  return blocker && condition("Applied", false, "Refused", `its next start would fail: ${blocker.message}`);
}

function nextStartBlocker(input: NextStartInput): Pick<Blocker, "message"> | undefined {
  const { vm, image, shares, host } = input;
  if (isBlocker(image) || !vm.status?.runs) return undefined;
  if (isBlocker(shares)) return shares;
  const memoryBytes = memoryBytesOf(vm, image);
  const lack = host && vm.spec.root.driver === "local" && tooLargeFor({ spec: vm.spec, memoryBytes }, host);
  if (lack) return { message: `host "${host.metadata.name}" ${lack}` };
  return (
    tooSmall(input, image) ??
    maximumBlocker(vm, memoryBytes) ??
    unsupported(input, image, vm.status.vmm ?? DEFAULT_VMM) ??
    mountBlocker(input)
  );
}
