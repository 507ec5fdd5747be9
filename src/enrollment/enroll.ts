// The manager's side of joining: it answers hosts' signing requests, and makes each new host's Host.

import { Hosts, type SigningRequest, SigningRequests } from "../api/kinds.ts";
import { agentUser } from "../api/manifests/access.ts";
import { conditionOf, keyFor } from "../api/meta.ts";
import { ANNOTATIONS, isHostName } from "../api/names.ts";
import type { Host } from "../api/v1alpha1/host.ts";
import { isApiError } from "../kube/client/api.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { judge } from "../kube/client/signing.ts";
import type { Transport } from "../kube/client/transport.ts";
import { Cache } from "../kube/runtime/cache.ts";
import { WorkQueue } from "../kube/runtime/queue.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import type { Asked } from "../system/certificates.ts";
import { YEAR_SECONDS } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { whyDenied } from "./admit.ts";

/** How long an answered request is kept. By then its host has read the answer, or given up. */
const ANSWER_KEPT_MS = 600_000;

/** One way of giving hosts their credentials. */
export interface Issuer {
  signer: string;
  transport: Transport;
  isAnswered(request: SigningRequest): boolean;
  /** Gives an admitted host its rights, and answers its request. */
  issue(request: SigningRequest, host: Host, asked: Asked, seconds: number): Promise<unknown>;
}

export function startEnrollment(runtime: Runtime, issuer: Issuer): void {
  const { transport } = issuer;
  const api = createHttpApi(transport);
  const seconds = Number(process.env.HEARTH_HOST_CERTIFICATE_SECONDS) || YEAR_SECONDS;

  async function answer(request: SigningRequest): Promise<unknown> {
    const { readSigningRequest } = await import("../system/certificates.ts");
    const asked = await readSigningRequest(Buffer.from(request.spec.request, "base64").toString());
    const name = asked?.name.slice(agentUser("").length);
    const deny = (why: string): Promise<unknown> | undefined =>
      conditionOf(request.status, "Approved") ? undefined : judge(transport, request, "Denied", why);
    if (!name || asked?.name !== agentUser(name) || !isHostName(name))
      return deny("it is not a request for a host's certificate");
    const existing = await api.get(Hosts, keyFor(name));
    const denial = whyDenied(request, name, asked.keyDigest, existing);
    if (denial) return deny(denial);

    const annotations = { [ANNOTATIONS.hostKey]: asked.keyDigest };
    const host = existing ?? (await api.create(Hosts, { metadata: { name, annotations } }));
    try {
      await issuer.issue(request, host, asked, seconds);
    } catch (error) {
      // This happens when the namespace of an earlier host of this name is still being deleted.
      if (isApiError(error, "Forbidden")) return deny(error.message);
      throw error;
    }
    return runtime.log.info({ host: name, by: request.spec.username }, "credential issued");
  }

  const requests = new Cache({ ...runtime, api }, SigningRequests);
  const answered = new Map<string, number>();
  async function work(name: string): Promise<number | undefined> {
    const request = requests.get(keyFor(name));
    if (request?.spec.signerName !== issuer.signer) return void answered.delete(name);
    if (issuer.isAnswered(request) || conditionOf(request.status, "Denied")) {
      const since = answered.get(name) ?? runtime.clock.uptimeMs();
      answered.set(name, since);
      const leftMs = since + ANSWER_KEPT_MS - runtime.clock.uptimeMs();
      return leftMs > 0 ? leftMs : void (await api.delete(SigningRequests, request));
    }
    await answer(request).catch((error) => {
      runtime.log.warn({ name, cause: messageOf(error) }, "signing request not answered");
      throw error;
    });
    return undefined;
  }
  const queue = new WorkQueue({ ...runtime, concurrency: 1, work });
  requests.onChange(({ metadata }) => queue.add(metadata.name));
}
