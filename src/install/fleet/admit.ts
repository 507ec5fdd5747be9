import { agentUser, hostGroup, JOINERS } from "../../api/access.ts";
import type { Host } from "../../api/host.ts";
import type { SigningRequest } from "../../api/kinds.ts";
import { ANNOTATIONS } from "../../api/names.ts";

/** Why a request for the certificate of host `name` is denied, if it is. `host` is the Host of that name. */
export function whyDenied(
  { spec }: SigningRequest,
  name: string,
  keyDigest: string,
  host: Host | undefined,
): string | undefined {
  const { username, groups = [] } = spec;
  const sameKey = host?.metadata.annotations?.[ANNOTATIONS.hostKey] === keyDigest;
  if (groups.includes(JOINERS)) {
    // The same key is the same machine, repeating a join that was cut short or a certificate that ran out.
    if (!host || sameKey) return undefined;
    return `there is already a host "${name}"; choose another --name, or remove that host first`;
  }
  if (host && sameKey && username === agentUser(name) && groups.includes(hostGroup(host))) return undefined;
  return `${username} may not have the certificate of host "${name}"; join again with a new token`;
}
