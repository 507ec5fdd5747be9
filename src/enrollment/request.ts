// A host's side of getting its credential.
import { setTimeout as delay } from "node:timers/promises";
import { SigningRequests } from "../api/kinds.ts";
import { agentUser, HOST_SIGNER } from "../api/manifests/access.ts";
import { HOST_TOKEN_SIGNER } from "../api/manifests/access-external.ts";
import { conditionOf, keyOf } from "../api/meta.ts";
import type { Api } from "../kube/client/api.ts";
import type { Identity } from "../kube/client/kubeconfig.ts";
import { signingRequest } from "../system/certificates.ts";
import { unseal } from "../system/seal.ts";

const ANSWER_MS = 60_000;
const POLL_MS = 100;

/** The key never leaves the host. An `external` control plane gives a token, and hearth's own a certificate. */
export async function requestIdentity(api: Api, hostName: string, key: string, external: boolean): Promise<Identity> {
  const signerName = external ? HOST_TOKEN_SIGNER : HOST_SIGNER;
  const request = Buffer.from(await signingRequest(agentUser(hostName), key)).toString("base64");
  const created = await api.create(SigningRequests, {
    metadata: { generateName: `host-${hostName}-` },
    spec: { request, signerName, usages: ["digital signature", "client auth", "server auth"] },
  });
  // A host may read a request by its name, and may not watch them.
  for (const deadline = performance.now() + ANSWER_MS; performance.now() < deadline; await delay(POLL_MS)) {
    const { status } = (await api.get(SigningRequests, keyOf(created))) ?? {};
    const denial = conditionOf(status, "Denied");
    if (denial) throw new Error(denial.message);
    if (status?.certificate) return { key, cert: Buffer.from(status.certificate, "base64").toString() };
    const approval = external && conditionOf(status, "Approved");
    if (approval) return { token: unseal(approval.message ?? "", key) };
  }
  const fix = external ? 'see that "hearth manager" runs, and read its log' : 'run "hearth status" on the first host';
  throw new Error(`the manager did not answer in ${ANSWER_MS / 1000} s; ${fix}`);
}
