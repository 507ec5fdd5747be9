import { beside, keyText } from "../../../api/meta.ts";
import type { RunningController } from "../../../kube/runtime/controller.ts";
import type { ManagerContext } from "../../context.ts";
import type { Outside } from "../../outside.ts";
import { startProviderController } from "../market/provider.ts";
import { createSellers } from "../market/sellers.ts";
import { startClaimController } from "../node-claim/controller.ts";
import { startBalancerController } from "./balancers/controller.ts";
import { startClusterController } from "./controller.ts";
import { startStorageController } from "./storage/controller.ts";
import type { Tenancy } from "./tenancy.ts";
import { createTenants } from "./tenant/sessions.ts";
import { startUnclaimedRentalSweep } from "./unclaimed-rentals.ts";
import { createVaults } from "./vault/vault.ts";

/**
 * Starts the buyer's controllers. Only the Cluster controller is returned to wait for, since the others wait on
 * providers.
 */
export function startClusters(context: ManagerContext, outside: Outside): RunningController {
  const claimsAt = context.claims.index((claim) => [keyText(beside(claim, claim.spec.cluster))]);
  const tenancy: Tenancy = {
    ...context,
    pki: outside.pki,
    tenants: createTenants(context, outside),
    sellers: createSellers(context, outside),
    vaults: createVaults(context.api, context.clock),
    claimsOf: (cluster) => claimsAt(keyText(cluster)),
  };
  startProviderController(context, tenancy.sellers);
  startClaimController(tenancy);
  startUnclaimedRentalSweep(tenancy);
  startStorageController(tenancy);
  startBalancerController(tenancy);
  return startClusterController(tenancy);
}
