// The bodies of E2B's REST calls. A field that is not here is refused, so that no option is ever ignored.

import * as z from "zod";
import { parseAllowEntry } from "../api/allow-list.ts";
import { OBJECT_NAME } from "../api/names.ts";
import type { NetworkPolicy } from "../client/lifecycle.ts";
import { GatewayError, unsupported } from "./errors.ts";
import { LIMITS } from "./limits.ts";

const EVERYWHERE = "0.0.0.0/0";
const timeout = z.int().min(0).max(LIMITS.timeoutSeconds);
const texts = z.record(z.string(), z.string());

/** The SDKs may send these empty. */
function refused(what: string): z.ZodType {
  const isEmpty = (value: unknown): boolean => value === undefined || ["[]", "{}"].includes(JSON.stringify(value));
  return z.unknown().refine(isEmpty, `hearth's gateway does not support ${what}`).optional();
}

const egressFields = {
  allowOut: z.array(z.string()).max(256).optional(),
  denyOut: z.array(z.string()).max(256).optional(),
  egressProxy: refused("an egress proxy"),
  rules: refused("rules that change a sandbox's requests"),
};

export const newSandbox = z.strictObject({
  templateID: z.string(),
  timeout: timeout.default(300),
  metadata: texts.default({}),
  envVars: z.record(z.string().regex(/^[^=\0]+$/), z.string().regex(/^[^\0]*$/)).default({}),
  /** Every sandbox needs its token, which the SDKs send whenever they have one. */
  secure: z.literal(true, "hearth's gateway serves only secure sandboxes").optional(),
  autoPause: z.boolean().optional(),
  autoPauseMemory: z.boolean().optional(),
  autoResume: z.strictObject({ enabled: z.boolean() }).optional(),
  allow_internet_access: z.boolean().optional(),
  network: z
    .strictObject({
      ...egressFields,
      allowPublicTraffic: z.boolean().optional(),
      maskRequestHost: z
        .string()
        .regex(/^[\w.:${}-]{1,253}$/)
        .optional(),
    })
    .optional(),
  mcp: refused("MCP servers"),
  iam: refused("workload identity"),
  volumeMounts: refused("volumes"),
});
export type NewSandbox = z.output<typeof newSandbox>;

export const networkUpdate = z.strictObject({ ...egressFields, allow_internet_access: z.boolean().optional() });
export const connection = z.strictObject({
  timeout: timeout.default(300),
  memory: z.boolean().optional(),
  autoPause: z.boolean().optional(),
});
export const newTimeout = z.strictObject({ timeout });
export const refresh = z.strictObject({ duration: timeout.default(300) });
export const pause = z.strictObject({ memory: z.boolean().default(true) });
export const fork = z.strictObject({
  timeout: timeout.default(300),
  count: z.int().min(1).max(LIMITS.forks).default(1),
});
export const newSnapshot = z.strictObject({
  name: z.string().max(63).regex(OBJECT_NAME, "use lower-case letters, digits, dots and dashes").optional(),
});

/** Leaves out what the request does not ask for, so that a sandbox is no more open than its template. */
export function policyOf({
  allowOut = [],
  denyOut = [],
  allow_internet_access,
}: Pick<z.output<typeof networkUpdate>, "allowOut" | "denyOut" | "allow_internet_access">): NetworkPolicy {
  const denied = denyOut.find((range) => range !== EVERYWHERE);
  if (denied) throw unsupported(`denying only ${denied}; deny ${EVERYWHERE}, and list what is allowed in allowOut`);
  const allow = allowOut.map((to) => {
    const entry = parseAllowEntry(to);
    if (!entry) throw new GatewayError(400, `allowOut: "${to}" is not an IPv4 address, a range or a name`);
    return entry;
  });
  const isClosed = denyOut.length > 0 || allow_internet_access === false;
  return { egress: isClosed ? "none" : undefined, allow: isClosed || allow.length > 0 ? allow : undefined };
}
