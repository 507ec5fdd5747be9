import { Clusters, Secrets, secretBytes, secretData } from "../../../../api/kinds.ts";
import { GROUP, type Key } from "../../../../api/meta.ts";
import { LABELS } from "../../../../api/names.ts";
import { rentalName } from "../../../../api/tenancy.ts";
import { type Api, isApiError } from "../../../../kube/client/api.ts";
import type { VaultOwner, VaultStore } from "./store.ts";

const NODE_LABEL = `${GROUP}/node`;

/** A Secret for each node, beside the Cluster. */
export function secretVault(api: Api, { workspace, namespace, name, uid }: VaultOwner): VaultStore {
  const keyOf = (node: string): Key => ({
    workspace: workspace ?? "",
    namespace,
    name: `${rentalName(uid, node)}-join`,
  });
  return {
    async read(node) {
      const secret = await api.get(Secrets, keyOf(node));
      return secret && secretBytes(secret, "entry").toString();
    },
    async add(node, entry) {
      const labels = { [LABELS.parent]: uid, [NODE_LABEL]: node };
      const ownerReferences = [{ apiVersion: Clusters.apiVersion, kind: Clusters.kind, name, uid }];
      const metadata = { name: keyOf(node).name, namespace, labels, ownerReferences };
      await api.create(Secrets, { workspace, metadata, data: secretData({ entry }) }).catch((error) => {
        if (!isApiError(error, "AlreadyExists")) throw error;
      });
    },
    async list() {
      const labels = { [LABELS.parent]: uid, [NODE_LABEL]: true as const };
      const { items } = await api.list(Secrets, { workspace, namespace, labels });
      return items.map(({ metadata }) => metadata.labels?.[NODE_LABEL] ?? "");
    },
    async remove(node) {
      const secret = await api.get(Secrets, keyOf(node));
      if (secret) await api.delete(Secrets, secret);
    },
  };
}
