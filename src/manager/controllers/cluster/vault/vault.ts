import * as z from "zod";
import type { Site } from "../../../../api/v1alpha1/cluster.ts";
import { choice } from "../../../../api/v1alpha1/node-claim.ts";
import type { Api } from "../../../../kube/client/api.ts";
import type { Clock } from "../../../../system/clock.ts";
import { createHttpVaults } from "./http.ts";
import { secretVault } from "./secrets.ts";
import type { VaultOwner, VaultStore } from "./store.ts";

const entry = z.object({
  version: z.literal(1),
  /** Says that the node is this cluster's worker, and whom it is rented from. */
  role: z.object({ choice, size: z.object({ cpus: z.int(), memory: z.string(), disk: z.string() }) }),
  token: z.string(),
});

export type VaultEntry = z.output<typeof entry>;

export interface Vault extends Omit<VaultStore, "read" | "add"> {
  read(node: string): Promise<VaultEntry | undefined>;
  add(node: string, entry: VaultEntry): Promise<void>;
}

export type Vaults = (kind: Site["vault"], owner: VaultOwner) => Vault;

export function createVaults(api: Api, clock: Clock): Vaults {
  const httpVault = createHttpVaults(api, clock);
  return (kind, owner) => {
    const store = kind === "Vault" ? httpVault(owner) : secretVault(api, owner);
    return {
      ...store,
      add: (node, value) => store.add(node, JSON.stringify(value)),
      async read(node) {
        const text = await store.read(node);
        try {
          return text === undefined ? undefined : entry.parse(JSON.parse(text));
        } catch {
          // The parsers' own messages would quote the token.
          throw new Error(`the entry for ${node} is not one that this hearth wrote; remove it`);
        }
      },
    };
  };
}
