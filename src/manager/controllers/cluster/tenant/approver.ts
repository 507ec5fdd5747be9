// Approves kubelets' certificates. Any other request is left for the tenant's administrators.
import type { SigningRequest } from "../../../../api/kinds.ts";
import { keyFor } from "../../../../api/meta.ts";
import type { NodeClaim } from "../../../../api/v1alpha1/node-claim.ts";
import type { Cache } from "../../../../kube/runtime/cache.ts";
import { WorkQueue } from "../../../../kube/runtime/queue.ts";
import type { Runtime } from "../../../../kube/runtime/runtime.ts";
import type { Asked } from "../../../../system/certificates.ts";
import { isLive } from "../../node-claim/health.ts";
import type { Pki } from "../plane/pki.ts";
import { NODE_USER, tokenID } from "./join.ts";
import type { TenantLink } from "./link.ts";

const CLIENT = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING = "kubernetes.io/kubelet-serving";

type Wanted = Pick<Asked, "name" | "groups" | "serves">;

/** Only a claim with a verified receipt counts, and only its own machine may ask. */
export function mayApprove({ spec }: SigningRequest, asked: Wanted, claim: NodeClaim | undefined): boolean {
  const machine = claim?.status?.machine;
  if (!claim || !machine || !isLive(claim)) return false;
  const node = claim.metadata.name;
  if (asked.name !== NODE_USER + node || asked.groups.join() !== "system:nodes") return false;
  const itself = spec.username === asked.name;
  if (spec.signerName === CLIENT)
    return (
      asked.serves.length === 0 && (itself || spec.username === `system:bootstrap:${tokenID(claim.spec.cluster, node)}`)
    );
  const own = [`dns:${node}`, `ip:${machine.address}`];
  return spec.signerName === SERVING && itself && asked.serves.every((name) => own.includes(name));
}

/** Returns a function that looks at every open request again. */
export function startApprover(
  runtime: Runtime,
  { link, pki, requests }: { link: TenantLink; pki: Pki; requests: Cache<SigningRequest> },
  claimNamed: (node: string) => NodeClaim | undefined,
): () => void {
  const isOpen = ({ spec, status }: SigningRequest): boolean =>
    [CLIENT, SERVING].includes(spec.signerName) && !status?.conditions?.length;
  async function work(name: string): Promise<undefined> {
    const request = requests.get(keyFor(name));
    if (!request || !isOpen(request)) return;
    const asked = await pki.readRequest(Buffer.from(request.spec.request, "base64").toString());
    if (!asked) return;
    const node = asked.name.slice(NODE_USER.length);
    if (mayApprove(request, asked, claimNamed(node))) await link.approve(request, `for NodeClaim "${node}"`);
  }
  const queue = new WorkQueue({ ...runtime, concurrency: 4, work });
  const reconsider = (): void => {
    for (const { metadata } of requests.list().filter(isOpen)) queue.add(metadata.name);
  };
  requests.onChange(({ metadata }) => queue.add(metadata.name));
  reconsider();
  return reconsider;
}
