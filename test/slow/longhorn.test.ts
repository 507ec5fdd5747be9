import { describe } from "vitest";
import { isRoot } from "../../src/system/home.ts";
import { longhornContract } from "../contract/longhorn.ts";
import { startStandIn } from "../support/longhorn-stand-in.ts";

describe.runIf(isRoot())("volumes on a stand-in for Longhorn", () => longhornContract(startStandIn));
