// Workers at other installations, which go on running and costing when this one is down.
import { Clusters, NodeClaims } from "../../api/kinds.ts";
import { beside } from "../../api/meta.ts";
import { LOCAL_PROVIDER } from "../../api/tenancy.ts";
import type { NodeClaim } from "../../api/v1alpha1/node-claim.ts";
import { openSession } from "../../client/session.ts";
import { waitFor } from "../../client/wait.ts";
import type { Api } from "../../kube/client/api.ts";
import type { Progress } from "../../system/progress.ts";

const RELEASE_MS = 60_000;

async function rentedClaims(api: Api): Promise<NodeClaim[]> {
  return (await api.list(NodeClaims)).items.filter(
    ({ status }) => (status?.choice?.provider ?? LOCAL_PROVIDER) !== LOCAL_PROVIDER,
  );
}

/** Workers at other installations, each in words. */
export interface Rented {
  released: string[];
  kept: string[];
}

/** Finds the rented workers, and deletes their Clusters if `release` is set. This needs the API server. */
export async function settleRented(release: boolean, progress: Progress): Promise<Rented> {
  const session = await openSession({}).catch(() => undefined);
  if (!session) return { released: [], kept: [] };
  const { api } = session;
  const claims = await rentedClaims(api).catch((): NodeClaim[] => []);
  let kept = claims;
  if (release && claims.length > 0) {
    progress("Releasing the workers at other installations");
    const signal = AbortSignal.timeout(RELEASE_MS);
    const released = claims.map(async (claim) => {
      const cluster = await api.get(Clusters, beside(claim, claim.spec.cluster));
      if (cluster) await api.delete(Clusters, cluster);
      await waitFor(api, NodeClaims, claim, (latest) => !latest, signal);
    });
    const outcomes = await Promise.allSettled(released);
    kept = claims.filter((_, index) => outcomes[index]?.status === "rejected");
  }
  session.close();
  return {
    released: claims.filter((claim) => !kept.includes(claim)).map(describeClaim),
    kept: kept.map(describeClaim),
  };
}

function describeClaim({ metadata, status }: NodeClaim): string {
  return `${status?.rental?.name ?? metadata.name} at "${status?.choice?.provider}"`;
}
