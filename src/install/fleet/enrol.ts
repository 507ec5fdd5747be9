// The first host's side of joining. It acts as the administrator, since it makes roles and holds the authority's key.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { agentUser, HOST_SIGNER, hostAccess, hostGroup } from "../../api/access.ts";
import { Hosts, type SigningRequest, SigningRequests } from "../../api/kinds.ts";
import { conditionOf, keyFor } from "../../api/meta.ts";
import { ANNOTATIONS, agentServerName } from "../../api/names.ts";
import { apply } from "../../kube/apply.ts";
import { Cache } from "../../kube/cache.ts";
import { createHttpApi } from "../../kube/http-api.ts";
import { loadKubeconfig } from "../../kube/kubeconfig.ts";
import { WorkQueue } from "../../kube/queue.ts";
import type { Runtime } from "../../kube/runtime.ts";
import { judge } from "../../kube/signing.ts";
import { createTransport } from "../../kube/transport.ts";
import { certify, readSigningRequest } from "../../system/certificates.ts";
import { messageOf } from "../../system/errors.ts";
import type { Home } from "../../system/home.ts";
import { isHostName } from "../home/config.ts";
import { whyDenied } from "./admit.ts";

const YEAR_SECONDS = 365 * 86_400;

/** Answers hosts' signing requests, and gives each new host its Host, namespace and roles. */
export async function startEnrolment(runtime: Runtime, home: Home): Promise<void> {
  const transport = createTransport(await loadKubeconfig(home.kubeconfig));
  const api = createHttpApi(transport);
  const pem = (name: string): Promise<string> => readFile(join(home.pki, name), "utf8");
  const authority = { cert: await pem("ca.crt"), key: await pem("ca.key") };
  const seconds = Number(process.env.HEARTH_HOST_CERTIFICATE_SECONDS) || YEAR_SECONDS;

  async function answer(request: SigningRequest): Promise<unknown> {
    const asked = await readSigningRequest(Buffer.from(request.spec.request, "base64").toString());
    const name = asked?.name.slice(agentUser("").length) ?? "";
    const approved = conditionOf(request.status, "Approved") !== undefined;
    const deny = (why: string): Promise<unknown> | undefined =>
      approved ? undefined : judge(transport, request, "Denied", why);
    if (asked?.name !== agentUser(name) || !isHostName(name))
      return deny("it is not a request for a host's certificate");
    const existing = await api.get(Hosts, keyFor(name));
    const denial = whyDenied(request, name, asked.keyDigest, existing);
    if (denial) return deny(denial);

    const annotations = { [ANNOTATIONS.hostKey]: asked.keyDigest };
    const host = existing ?? (await api.create(Hosts, { metadata: { name, annotations } }));
    for (const manifest of hostAccess(name, host)) await apply(transport, manifest);
    // The subject is made here, whatever the request asked for.
    const subject = { name: agentUser(name), groups: [hostGroup(host)], serves: [agentServerName(name)], client: true };
    const certificate = Buffer.from(await certify(authority, { ...subject, seconds }, asked.publicKey)).toString(
      "base64",
    );
    const latest = approved ? request : await judge(transport, request, "Approved", `for host "${name}"`);
    runtime.log.info({ host: name, by: request.spec.username }, "certificate signed");
    return api.replaceStatus(SigningRequests, { ...latest, status: { ...latest.status, certificate } });
  }

  const requests = new Cache({ ...runtime, api }, SigningRequests);
  async function work(name: string): Promise<undefined> {
    const request = requests.get(keyFor(name));
    if (request?.spec.signerName !== HOST_SIGNER) return;
    if (request.status?.certificate || conditionOf(request.status, "Denied")) return;
    await answer(request).catch((error) => {
      runtime.log.warn({ name, cause: messageOf(error) }, "signing request not answered");
      throw error;
    });
  }
  const queue = new WorkQueue({ ...runtime, concurrency: 1, work });
  requests.onChange(({ metadata }) => queue.add(metadata.name));
}
