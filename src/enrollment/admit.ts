import type { SigningRequest } from "../api/kinds.ts";
import { agentAccount, agentUser, hostGroup, JOINERS } from "../api/manifests/access.ts";
import { JOINER_ACCOUNT, userOf } from "../api/manifests/access-external.ts";
import { ANNOTATIONS } from "../api/names.ts";
import type { Host } from "../api/v1alpha1/host.ts";

/** Why a request for the credential of host `name` is denied, if it is. `host` is the Host of that name. */
export function whyDenied(
  { spec }: SigningRequest,
  name: string,
  keyDigest: string,
  host: Host | undefined,
): string | undefined {
  const { username, groups = [] } = spec;
  const sameKey = host?.metadata.annotations?.[ANNOTATIONS.hostKey] === keyDigest;
  if (groups.includes(JOINERS) || username === userOf(JOINER_ACCOUNT)) {
    // The same key is the same machine, repeating a join that was cut short or a credential that ran out.
    if (!host || sameKey) return undefined;
    return `there is already a host "${name}"; choose another --name, or remove that host first`;
  }
  const certified = host && username === agentUser(name) && groups.includes(hostGroup(host));
  if (sameKey && (certified || username === agentAccount(name))) return undefined;
  return `${username} may not have the credential of host "${name}"; join again with a new token`;
}
