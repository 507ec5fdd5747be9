import type { Key } from "../../../api/meta.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import type { NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import type { ManagerContext } from "../../context.ts";
import type { Sellers } from "../market/sellers.ts";
import type { Pki } from "./plane/pki.ts";
import type { Tenants } from "./tenant/sessions.ts";
import type { Vault, Vaults } from "./vault/vault.ts";

/** What the controllers of Clusters and NodeClaims share. */
export interface Tenancy extends ManagerContext {
  pki: Pki;
  tenants: Tenants;
  sellers: Sellers;
  vaults: Vaults;
  /** The NodeClaims that name the Cluster at this key. */
  claimsOf(cluster: Key): NodeClaim[];
}

export function vaultOf({ vaults }: Tenancy, { metadata, status, workspace }: Cluster): Vault {
  const { namespace = "", name, uid } = metadata;
  return vaults(status?.site?.vault ?? "Secrets", { workspace, namespace, name, uid });
}
