// A host's side of getting its certificate.
import { setTimeout as delay } from "node:timers/promises";
import { agentUser, HOST_SIGNER } from "../../api/access.ts";
import { SigningRequests } from "../../api/kinds.ts";
import { conditionOf, keyOf } from "../../api/meta.ts";
import type { Api } from "../../kube/api.ts";
import { signingRequest } from "../../system/certificates.ts";

const ANSWER_MS = 60_000;
const POLL_MS = 100;

/** The key never leaves the host. Resolves to the certificate, as PEM. */
export async function requestCertificate(api: Api, hostName: string, key: string): Promise<string> {
  const request = Buffer.from(await signingRequest(agentUser(hostName), key)).toString("base64");
  const created = await api.create(SigningRequests, {
    metadata: { generateName: `host-${hostName}-` },
    spec: { request, signerName: HOST_SIGNER, usages: ["digital signature", "client auth", "server auth"] },
  });
  // A host may read a request by its name, and may not watch them.
  for (const deadline = performance.now() + ANSWER_MS; performance.now() < deadline; await delay(POLL_MS)) {
    const { status } = (await api.get(SigningRequests, keyOf(created))) ?? {};
    const denial = conditionOf(status, "Denied");
    if (denial) throw new Error(denial.message);
    if (status?.certificate) return Buffer.from(status.certificate, "base64").toString();
  }
  throw new Error(`the manager did not answer in ${ANSWER_MS / 1000} s; run "hearth status" on the first host`);
}
