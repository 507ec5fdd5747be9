// Authorizes streams where the control plane is not hearth's own: users by a stream token, and hosts by their Host's
// key.
import type { TLSSocket } from "node:tls";
import { Hosts, VirtualMachines } from "../../api/kinds.ts";
import { agentUser } from "../../api/manifests/access.ts";
import { keyFor } from "../../api/meta.ts";
import { ANNOTATIONS, machineOf } from "../../api/names.ts";
import {
  HOST_STREAM_SECRET,
  isStreamTokenValid,
  keyDigest,
  STREAM_TOKEN_HEADER,
  streamTokenKeyOf,
} from "../../protocol/stream-tokens.ts";
import type { StreamRoute } from "../../protocol/streams.ts";
import type { AgentContext } from "../context.ts";
import { type Gate, StreamError } from "./authorize.ts";

export function streamTokenGate(context: AgentContext, streamKey: string): Gate {
  function keysFor({ resource, namespace, name, uid }: StreamRoute): { tokenKey?: string; workspace: string }[] {
    if (resource !== VirtualMachines.plural) {
      const secret = context.secrets.get(keyFor(HOST_STREAM_SECRET, context.namespace));
      return [{ tokenKey: secret && streamTokenKeyOf(secret), workspace: "" }];
    }
    return context.disks.list().flatMap((disk) => {
      const vm = machineOf(disk);
      if (vm?.uid !== uid || vm.key.namespace !== namespace || vm.key.name !== name) return [];
      return [{ tokenKey: disk.metadata.annotations?.[ANNOTATIONS.passKey], workspace: vm.key.workspace }];
    });
  }

  return {
    async user({ headers, url = "" }, route) {
      const token = headers[STREAM_TOKEN_HEADER];
      if (typeof token !== "string") throw new StreamError(401, "this agent needs a pass; use a newer hearth");
      const match = keysFor(route).find(
        ({ tokenKey }) => tokenKey && isStreamTokenValid(token, tokenKey, streamKey, url),
      );
      if (match) return match.workspace;
      throw new StreamError(403, `host "${context.hostName}" has no "${route.name}" that this pass opens`);
    },
    async peer(request) {
      const shown = (request.socket as TLSSocket).getPeerX509Certificate();
      const name = new RegExp(`^CN=${agentUser("([-a-z0-9]+)")}$`).exec(shown?.subject ?? "")?.[1];
      const host = name && (await context.api.get(Hosts, keyFor(name)));
      if (shown && host && host.status?.streamKey === keyDigest(shown.publicKey)) return name;
      throw new StreamError(403, "this needs a host's key");
    },
  };
}
