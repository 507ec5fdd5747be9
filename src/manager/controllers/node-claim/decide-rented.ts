// A claim that has chosen its provider.

import type { Blocker } from "../../../api/blocker.ts";
import { condition, conditionOf, isDeleting, isReady } from "../../../api/meta.ts";
import { HOST_KEY_LABEL, hostKeyDigest } from "../../../api/tenancy.ts";
import type { Cluster, Site } from "../../../api/v1alpha1/cluster.ts";
import type { Choice, NodeClaimStatus } from "../../../api/v1alpha1/node-claim.ts";
import { soonest } from "../../../kube/runtime/deadline.ts";
import { normal } from "../../../kube/runtime/events.ts";
import { isBlocker } from "../../blocker.ts";
import { expiryMs, TOKEN_MS } from "../cluster/tenant/join.ts";
import type { ObservedClaim } from "./observe.ts";
import { isRemote, nodeAddress } from "./rental.ts";
import { type ClaimAction, type ClaimDecision, end, notReady, type Phase, RETRY_MS } from "./report.ts";
import { readStopwatch } from "./stopwatch.ts";

/** How long a provider may be out of reach before a launch is given up. */
const UNREACHABLE_LIMIT_MS = 30_000;
/** The first launch at a provider waits for its worker image. */
const PROVISIONING_LIMIT_MS = 900_000;

export function decideRented(observed: ObservedClaim, cluster: Cluster, site: Site, choice: Choice): ClaimDecision {
  const { claim, provider = {} } = observed;
  const { status = {} } = claim;
  const from = `provider "${choice.provider}"`;
  if (!isBlocker(provider)) {
    const { rental, machine } = provider;
    const replaced = rental && status.rental && rental.metadata.uid !== status.rental.uid;
    if (rental ? replaced || isDeleting(rental) : status.rental || claim.spec.adoptJoinedNode)
      return end(observed, "RentalGone", `${from} has no rental for it`);
    if (rental?.status?.phase === "Failed") return end(observed, "RentalFailed", `${from}: ${rental.status.message}`);
    if (isBlocker(machine)) return end(observed, machine.reason, `${from}: ${machine.message}`);
    if (rental && !machine && !status.machine && claim.spec.adoptJoinedNode)
      return end(observed, "NoReceipt", `${from} has no receipt for it`);
    const known = rental && { rental: { name: rental.metadata.name, uid: rental.metadata.uid } };
    if (machine) {
      const verified = {
        ...known,
        machine: { ...machine, address: nodeAddress(claim, choice, site, machine.address) },
      };
      const phase = claim.spec.adoptJoinedNode ? "Adopting" : "Joining";
      return { status: notReady(observed, phase, { reason: "Joining", message: "waiting for its Node" }, verified) };
    }
    if (!status.machine) return decideProvisioning(observed, { cluster, site, choice }, known);
  } else if (!status.machine) {
    const launching = !claim.spec.adoptJoinedNode;
    if (launching && observed.unreachableMs >= UNREACHABLE_LIMIT_MS)
      return end(observed, provider.reason, provider.message);
    return {
      status: notReady(observed, launching ? "Provisioning" : "Adopting", provider, { waited: status.waited }),
      recheckMs: RETRY_MS,
    };
  }
  return decideNode(observed, cluster, choice);
}

function decideProvisioning(
  observed: ObservedClaim,
  order: { cluster: Cluster; site: Site; choice: Choice },
  known: NodeClaimStatus | undefined,
): ClaimDecision {
  const { entry, tenant, authority, provider } = observed;
  const { cluster, choice } = order;
  const {
    waited,
    expired,
    recheckMs = RETRY_MS,
  } = readStopwatch(observed.claim.status?.waited, !isBlocker(tenant), PROVISIONING_LIMIT_MS, observed.now);
  const wait = (blocker: Blocker, ...actions: ClaimAction[]): ClaimDecision => ({
    status: notReady(observed, "Provisioning", blocker, { ...known, waited }),
    actions,
    recheckMs: actions.length > 0 ? 0 : Math.min(recheckMs, RETRY_MS),
  });
  const rental = isBlocker(provider) ? undefined : provider?.rental;
  const renting: Blocker = {
    reason: "Renting",
    message: `provider "${choice.provider}": ${rental?.status?.message ?? "starting"}`,
  };
  if (expired)
    return end(
      observed,
      "NoReceipt",
      `no machine came in ${PROVISIONING_LIMIT_MS / 1000} s; ${observed.claim.status?.message}`,
    );
  if (rental) return wait(renting, ...admit(observed, choice).actions);
  if (isBlocker(entry)) return wait(entry);
  if (isBlocker(tenant)) return wait(tenant);
  const tunnel = conditionOf(cluster.status, "Tunnel");
  if (isRemote(choice) && tunnel?.status !== "True") {
    const message = tunnel?.message ?? "waiting for its cluster's tunnel";
    return tunnel?.reason === "ProcessFailed"
      ? end(observed, "NoTunnel", message)
      : wait({ reason: "NoTunnel", message });
  }
  if (!entry || !authority) return wait(renting, ...admit(observed, choice).actions);
  return wait(
    renting,
    { do: "rent", order: { ...order, authority, token: entry.token } },
    ...admit(observed, choice).actions,
  );
}

/**
 * Maintains the worker's vault entry, binding and bootstrap token. The token exists only while the Node is not Ready,
 * since a kubelet whose certificate has expired needs it to sign in again.
 */
function admit(
  { entry, tenant, wallMs }: ObservedClaim,
  choice: Choice,
): { actions: ClaimAction[]; recheckMs?: number } {
  const actions: ClaimAction[] = entry ? [] : [{ do: "addEntry", choice }];
  if (!tenant || isBlocker(tenant)) return { actions };
  const { binding, token, node } = tenant;
  if (!binding) actions.push({ do: "grantBinding" });
  if (isReady(node)) return { actions: token ? [...actions, { do: "revoke", admission: { token } }] : actions };
  const leftMs = token ? expiryMs(token) - wallMs : 0;
  if (entry && !isBlocker(entry) && (leftMs < TOKEN_MS / 2 || leftMs > TOKEN_MS * 2))
    actions.push({ do: "grantToken", token: entry.token });
  return { actions, recheckMs: TOKEN_MS / 10 };
}

function decideNode(observed: ObservedClaim, cluster: Cluster, choice: Choice): ClaimDecision {
  const { claim, tenant } = observed;
  const { phase = "Joining", machine, rental, waited: before } = claim.status ?? {};
  const unread = [observed.provider, observed.entry].some(isBlocker) ? [RETRY_MS] : [];
  const { actions, recheckMs: renewalMs } = admit(observed, choice);
  if (!tenant || isBlocker(tenant)) {
    const message = tenant?.message;
    const waited = before && { spentMs: before.spentMs };
    return {
      status: {
        ...claim.status,
        waited,
        message,
        conditions: [condition("Ready", "Unknown", "TenantUnreachable", message)],
      },
      recheckMs: RETRY_MS,
    };
  }
  const { node, massFailure } = tenant;
  const digest = node?.metadata.labels?.[HOST_KEY_LABEL];
  if (node && phase !== "Running" && !machine?.hostKeys.some((key) => hostKeyDigest(key) === digest))
    return end(observed, "WrongMachine", "its Node does not have a host key of its receipt");
  if (isReady(node)) {
    const status: NodeClaimStatus = {
      choice,
      rental,
      machine,
      phase: "Running",
      conditions: [condition("Ready", true, "Ready")],
    };
    return {
      status,
      actions,
      event: phase === "Running" ? undefined : normal("Running", "its Node is Ready"),
      recheckMs: unread[0],
    };
  }

  const joining = phase === "Joining";
  const seconds = joining ? cluster.spec.workers.joinSeconds : cluster.spec.workers.notReadySeconds;
  const halted = !joining && massFailure;
  const { waited, expired, recheckMs } = readStopwatch(before, !halted, seconds * 1000, observed.now);
  if (expired)
    return joining
      ? end(observed, "NeverJoined", `its Node was not Ready within ${seconds} s`)
      : end(observed, "NodeNotReady", `its Node was not Ready for ${seconds} s`);
  const blocker: Blocker = joining
    ? { reason: "Joining", message: "waiting for its Node" }
    : {
        reason: halted ? "ReplacementHalted" : "NodeNotReady",
        message: `its Node is not Ready${halted ? "; nor are most others, so none is replaced" : ""}`,
      };
  // A Node that is adopted while NotReady has joined, and is held to the same deadline as any other.
  const next: Phase = phase === "Adopting" && node ? "Running" : phase;
  return {
    status: notReady(observed, next, blocker, { waited }),
    actions,
    recheckMs: soonest(recheckMs, renewalMs, ...unread),
  };
}
