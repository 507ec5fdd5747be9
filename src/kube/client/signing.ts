import { type SigningRequest, SigningRequests } from "../../api/kinds.ts";
import { condition } from "../../api/meta.ts";
import { collectionPath } from "./http-api.ts";
import type { Transport } from "./transport.ts";

/** Approval has a route of its own, and comes before the certificate. */
export function judge(
  transport: Transport,
  request: SigningRequest,
  verdict: "Approved" | "Denied",
  message: string,
): Promise<SigningRequest> {
  const path = `${collectionPath(SigningRequests, {})}/${encodeURIComponent(request.metadata.name)}/approval`;
  const status = { conditions: [...(request.status?.conditions ?? []), condition(verdict, true, "Hearth", message)] };
  return transport.json({ method: "PUT", path, body: { ...request, status } });
}
