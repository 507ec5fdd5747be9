import {
  Disks,
  HostProcesses,
  Networks,
  type Secret,
  Secrets,
  secretBytes,
  secretData,
} from "../../../../api/kinds.ts";
import { keyFor, keyOf, ownedBy } from "../../../../api/meta.ts";
import { diskName, FINALIZERS, parentLink } from "../../../../api/names.ts";
import { AUTHORITY } from "../../../../api/tenancy.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import { fullNamespace } from "../../../../api/workspaces.ts";
import type { Api } from "../../../../kube/client/api.ts";
import type { PlaneAction } from "./decide.ts";
import { authorityName, onHost, partOf, pkiKey } from "./names.ts";
import type { Files, Pki } from "./pki.ts";
import { wantedVersion } from "./upgrade.ts";

export async function actOnPlane(api: Api, pki: Pki, action: PlaneAction, cluster: Cluster): Promise<unknown> {
  const { workspace, metadata, spec, status } = cluster;
  const { network = "", cidr, mtu, address = "" } = status?.site ?? {};
  switch (action.do) {
    case "createNetwork":
      return api.create(Networks, {
        metadata: { ...partOf(cluster, keyFor(network)), finalizers: [FINALIZERS.network] },
        spec: { cidr, mtu, egress: spec.egress, namespaces: [fullNamespace(cluster)] },
      });
    case "createDisk":
      return api.create(Disks, {
        metadata: { ...partOf(cluster, onHost(cluster, diskName(cluster))), finalizers: [FINALIZERS.disk] },
        spec: { folder: { kubernetes: wantedVersion(cluster), existing: action.existing } },
      });
    case "createTargetDisk": {
      const key = onHost(cluster, diskName(cluster), action.move.to.hostName);
      return api.create(Disks, {
        metadata: { ...partOf(cluster, key), finalizers: [FINALIZERS.disk] },
        spec: { folder: { kubernetes: wantedVersion(cluster), arrival: { move: action.move.id } } },
      });
    }
    case "updateDisk":
      return api.patch(Disks, keyOf(action.disk), {
        metadata: { resourceVersion: action.disk.metadata.resourceVersion },
        spec: { folder: action.folder },
      });
    case "createAuthority":
      return api.create(Secrets, {
        workspace,
        metadata: {
          name: authorityName(cluster),
          namespace: metadata.namespace,
          ownerReferences: ownedBy(cluster),
          ...parentLink(cluster),
        },
        data: secretData(action.copy ? authorityIn(action.copy) : await pki.createAuthority(metadata.name)),
      });
    case "issue": {
      const former = (status?.formerPlaces ?? []).map((place) => place.address);
      const files = await pki.issue(authorityIn(action.authority), [address, status?.ip ?? "", ...former]);
      const key = pkiKey(cluster);
      return key && api.create(Secrets, { metadata: partOf(cluster, key), data: secretData(files) });
    }
    case "createProcess":
      return api.create(HostProcesses, {
        metadata: {
          ...partOf(cluster, onHost(cluster, action.name, action.hostName)),
          finalizers: [FINALIZERS.hostProcess],
        },
        spec: action.spec,
      });
    case "updateProcess": {
      const { resourceVersion } = action.process.metadata;
      return api.patch(HostProcesses, keyOf(action.process), { metadata: { resourceVersion }, spec: action.spec });
    }
    case "delete":
      return api.delete(action.kind, action.object);
  }
}

function authorityIn(secret: Secret): Files {
  return Object.fromEntries(Object.values(AUTHORITY).map((name) => [name, secretBytes(secret, name).toString()]));
}
