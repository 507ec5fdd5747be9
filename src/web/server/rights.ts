// Asks the API server what the user may do, so that the page offers nothing that would be forbidden.
import { kind } from "../../api/kinds.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { Api } from "../../kube/client/api.ts";
import { KINDS, type RightRequest } from "../protocol.ts";

interface AccessReview extends KubeObject {
  spec: { resourceAttributes: { group: string; resource: string; verb: string; namespace?: string; name?: string } };
  status?: { allowed: boolean };
}

const AccessReviews = kind<AccessReview>(
  "SelfSubjectAccessReview",
  "selfsubjectaccessreviews",
  false,
  "authorization.k8s.io/v1",
);

export async function isAllowed(api: Api, { kind: name, ...attributes }: RightRequest): Promise<boolean> {
  const { apiVersion, plural: resource } = KINDS[name];
  const group = apiVersion.split("/").at(-2) ?? "";
  const spec = { resourceAttributes: { group, resource, ...attributes } };
  return (await api.create(AccessReviews, { metadata: {}, spec })).status?.allowed === true;
}
