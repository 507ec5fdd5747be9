import { describe } from "vitest";
import { isRoot } from "../../src/system/home.ts";
import { longhornContract } from "../contract/longhorn.ts";
import { connectLonghorn } from "../support/longhorn-real.ts";

const kubeconfig = process.env.HEARTH_TEST_LONGHORN;
if (!kubeconfig)
  console.warn("SKIPPED: nothing was run against real Longhorn. Set HEARTH_TEST_LONGHORN to its cluster's kubeconfig.");

describe.runIf(isRoot() && kubeconfig)("volumes on real Longhorn", () =>
  longhornContract((fleet) => connectLonghorn(fleet, kubeconfig)),
);
