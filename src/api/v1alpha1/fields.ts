import * as z from "zod";
import { SIZE_PATTERN } from "../../system/quantity.ts";
import { OBJECT_NAME } from "../names.ts";
import type { Reason } from "../reasons.ts";

export interface Rule {
  rule: string;
  message: string;
  fieldPath?: string;
}

/** CEL rules for `.meta()`. The API server runs these, whereas it never sees a zod refinement. */
export function rules(...list: Rule[]): Record<string, Rule[]> {
  return { "x-kubernetes-validations": list };
}

/** A rule for an object: its field can't be added, changed or removed. */
export function fixed(field: string, fix: string): Rule {
  return {
    rule: `has(self.${field}) ? has(oldSelf.${field}) && self.${field} == oldSelf.${field} : !has(oldSelf.${field})`,
    message: `can't be changed; ${fix}`,
    fieldPath: `.${field}`,
  };
}

/**
 * A rule for a whole object: a size in its spec may not fall below the bytes in its status. So growth
 * that has not happened, perhaps because the host can't hold it, can be taken back.
 */
export function noShrinking(specField: string, statusField: string): Rule {
  const now = `self.spec.${specField}`;
  const before = `oldSelf.spec.${specField}`;
  const real = `oldSelf.status.${statusField}`;
  const atLeast = (other: string): string => `!quantity(${now}).isLessThan(${other})`;
  const unset = `!has(${now}) || type(${now}) != string || !isQuantity(${now})`;
  const fits = `has(oldSelf.status) && has(${real}) ? ${atLeast(`quantity('0').add(${real})`)} : !has(${before})`;
  return {
    rule: `${unset} || (has(${before}) && ${atLeast(`quantity(${before})`)}) || (${fits})`,
    message: "can only grow, since shrinking a disk would cut off its data",
    fieldPath: `.spec.${specField}`,
  };
}

/** The schema admits a bare number so that the rule, which gives the valid range, is what refuses it. */
export function size(min: string, max: string): z.ZodString {
  const inRange = `!quantity(self).isLessThan(quantity('${min}')) && !quantity(self).isGreaterThan(quantity('${max}'))`;
  const valid = {
    rule: `type(self) == string && self.matches('${SIZE_PATTERN}') && ${inRange}`,
    message: `must be a size with a unit, from ${min} to ${max}`,
  };
  return z.string().meta({ "x-kubernetes-int-or-string": true, ...rules(valid) });
}

/** How many data Volumes a VM can have attached. */
export const MOST_VOLUMES = 12;

export const objectName = z.string().max(253).regex(OBJECT_NAME);

export function nameSet(most: number): z.ZodArray<z.ZodString> {
  return z.array(objectName).max(most).meta({ "x-kubernetes-list-type": "set" });
}

export const ipv4Range = z
  .string()
  .max(18)
  .regex(/^[0-9./]+$/);

export const kubernetesVersion = z
  .string()
  .max(8)
  .regex(/^1\.[0-9]+$/)
  .describe('In quotes, such as "1.34".');

export const price = z.number().min(0).max(1e9);

export const absolutePath = z
  .string()
  .max(4095)
  .meta(rules({ rule: "self.startsWith('/')", message: "must be an absolute path" }));

export const sha256 = z.string().regex(/^[0-9a-fA-F]{64}$/);
export const bytes = z.int().min(0);
export const portNumber = z.int().min(1).max(65535);
export const restartPolicy = z.enum(["Never", "OnFailure", "Always"]);
export const restartKey = z.string().max(253).default("");

/** An instant on one machine's boot clock, which no change of the wall clock can move. */
export const monotonicTime = z.object({ bootID: z.string(), uptimeMs: z.int() });
export type MonotonicTime = z.output<typeof monotonicTime>;

/** Where a host's streams are served. */
export const agentAddress = z.object({
  hostName: z.string(),
  address: z.string(),
  port: z.int(),
  key: z.string().optional().describe("Its Host's streamKey."),
});
export type AgentAddress = z.output<typeof agentAddress>;

export const iscsiEndpoint = z
  .string()
  .max(400)
  .regex(/^iscsi:\/\/[0-9.]+:[0-9]+\/[a-zA-Z0-9.:-]+\/[0-9]+$/);

const condition = z.object({
  type: z.string(),
  status: z.enum(["True", "False", "Unknown"]),
  // The server takes any reason, so that a newer component can give one that is not listed yet.
  reason: z.string() as z.ZodType<Reason>,
  message: z.string().optional(),
  lastTransitionTime: z.string().optional(),
});

export const usedBy = z.string().optional().describe("What needs it. While this is set, it can't be deleted.");

export const commonStatus = {
  message: z.string().optional().describe("What it is waiting for, or what went wrong."),
  conditions: z.array(condition).optional(),
  observedGeneration: z.int().optional().describe("The generation of the spec that this status describes."),
};
