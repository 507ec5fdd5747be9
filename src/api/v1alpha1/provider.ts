import * as z from "zod";
import type { Resource } from "../meta.ts";
import { LOCAL_PROVIDER } from "../tenancy.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { commonStatus, objectName, rules, usedBy } from "./fields.ts";

const spec = z.object({
  secret: objectName.describe("A Secret in hearth-system, whose kubeconfig entry is the buyer's credential there."),
  publicKey: z
    .string()
    .max(1024)
    .meta(
      rules({
        rule: "self.trim().matches('^ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}( .*)?$')",
        message: 'must be the key that "hearth provider invite" printed: ssh-ed25519 AAAA…',
      }),
    )
    .describe("The key that signs its receipts."),
  namespaces: z.array(objectName).max(1024).optional().describe("The only namespaces whose Clusters may rent from it."),
});

const status = z.object({ offers: z.int().optional(), usedBy, ...commonStatus });

export type ProviderStatus = z.output<typeof status>;
export type Provider = Resource<z.output<typeof spec>, ProviderStatus>;

export const schema: Schema = {
  description: "Another installation, to rent workers from.",
  spec,
  status,
  rules: [
    {
      rule: `self.metadata.name != '${LOCAL_PROVIDER}'`,
      message: `"${LOCAL_PROVIDER}" means this installation; choose another name`,
    },
  ],
  columns: [READY, { name: "Offers", jsonPath: ".status.offers", type: "integer" }, AGE, MESSAGE],
};
