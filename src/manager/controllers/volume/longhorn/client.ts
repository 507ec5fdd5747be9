// A client for Longhorn's own Kubernetes API. A Secret in the system namespace configures it.

import type { Blocker } from "../../../../api/blocker.ts";
import { Secrets, secretBytes } from "../../../../api/kinds.ts";
import { isReady, keyFor, keyOf } from "../../../../api/meta.ts";
import { LONGHORN_SETTINGS, SYSTEM_NAMESPACE, shortID } from "../../../../api/names.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import type { Api } from "../../../../kube/client/api.ts";
import { createHttpApi } from "../../../../kube/client/http-api.ts";
import { parseKubeconfig } from "../../../../kube/client/kubeconfig.ts";
import { createTransport, type Transport } from "../../../../kube/client/transport.ts";
import { messageOf } from "../../../../system/errors.ts";
import { decodeText } from "../../../../system/text.ts";
import {
  type Attachment,
  Attachments,
  type Engine,
  Engines,
  LonghornNodes,
  type LonghornVolume,
  LonghornVolumes,
  TICKET,
  type Ticket,
  VOLUME_LABEL,
} from "./kinds.ts";

const UNSET = `Longhorn is not set up; run "hearth kubectl -n ${SYSTEM_NAMESPACE} create secret generic longhorn --from-file=kubeconfig=FILE"`;

/** All of it is read live. */
export interface ObservedLonghorn {
  backing?: LonghornVolume;
  attachment?: Attachment;
  engines: Engine[];
  readyNodes: string[];
}

export type LonghornAction =
  | { do: "createBacking"; size: string; numberOfReplicas?: number }
  | { do: "editBacking"; backing: LonghornVolume; size: string; numberOfReplicas?: number }
  | { do: "attach"; attachment: Attachment; node: string }
  | { do: "deleteBacking"; backing: LonghornVolume };

export interface Longhorn {
  observe(volume: Volume): Promise<ObservedLonghorn | Blocker>;
  act(action: LonghornAction, volume: Volume): Promise<unknown>;
}

export function openLonghorn(own: Api): Longhorn {
  let open: { text: string; transport: Transport; api: Api; namespace: string } | undefined;
  const nameOf = ({ metadata }: Volume): string => `hearth-${shortID(metadata.uid, 24)}`;

  async function connect(): Promise<{ api: Api; namespace: string }> {
    const secret = await own.get(Secrets, LONGHORN_SETTINGS);
    if (!secret) throw new Error(UNSET);
    const text = decodeText(secretBytes(secret, "kubeconfig"));
    if (open?.text === text) return open;
    const connection = await parseKubeconfig(text, "Longhorn's kubeconfig");
    open?.transport.close();
    const transport = createTransport(connection);
    const namespace = secret.data?.namespace ? secretBytes(secret, "namespace").toString().trim() : "longhorn-system";
    open = { text, transport, api: createHttpApi(transport), namespace };
    return open;
  }

  return {
    async observe(volume) {
      try {
        const { api, namespace } = await connect();
        const name = nameOf(volume);
        const [backing, attachment, engines, nodes] = await Promise.all([
          api.get(LonghornVolumes, keyFor(name, namespace)),
          api.get(Attachments, keyFor(name, namespace)),
          api.list(Engines, { namespace, labels: { [VOLUME_LABEL]: name } }),
          api.list(LonghornNodes, { namespace }),
        ]);
        return {
          backing,
          attachment,
          engines: engines.items,
          readyNodes: nodes.items.filter(isReady).map(({ metadata }) => metadata.name),
        };
      } catch (error) {
        const cause = messageOf(error);
        return {
          reason: cause === UNSET ? "LonghornNotSetUp" : "LonghornUnreachable",
          message: cause === UNSET ? cause : `Longhorn's API can't be used: ${cause}`,
        };
      }
    },

    async act(action, volume) {
      const { api, namespace } = await connect();
      if (action.do === "deleteBacking") return api.delete(LonghornVolumes, action.backing);
      if (action.do === "attach") {
        const { attachment, node: nodeID } = action;
        const ticket: Ticket = { id: TICKET, type: "longhorn-api", nodeID, parameters: { disableFrontend: "false" } };
        const metadata = { resourceVersion: attachment.metadata.resourceVersion };
        return api.patch(Attachments, keyOf(attachment), {
          metadata,
          spec: { attachmentTickets: { [TICKET]: ticket } },
        });
      }
      const { size, numberOfReplicas } = action;
      if (action.do === "editBacking") {
        const metadata = { resourceVersion: action.backing.metadata.resourceVersion };
        return api.patch(LonghornVolumes, keyOf(action.backing), { metadata, spec: { size, numberOfReplicas } });
      }
      const annotations = { "hearth.internal/volume": `${volume.metadata.namespace}/${volume.metadata.name}` };
      return api.create(LonghornVolumes, {
        metadata: { name: nameOf(volume), namespace, annotations },
        spec: { size, numberOfReplicas, frontend: "iscsi", accessMode: "rwo", dataEngine: "v1" },
      });
    },
  };
}
