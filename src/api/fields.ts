import * as z from "zod";
import { SIZE_PATTERN } from "./quantity.ts";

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
export function fixed(field: string, mend: string): Rule {
  return {
    rule: `has(self.${field}) == has(oldSelf.${field}) && (!has(self.${field}) || self.${field} == oldSelf.${field})`,
    message: `can't be changed; ${mend}`,
    fieldPath: `.${field}`,
  };
}

export const NO_SHRINKING: Rule = {
  rule: "type(self) != string || !isQuantity(self) || !quantity(self).isLessThan(quantity(oldSelf))",
  message: "can only grow, since shrinking a disk would cut off its data",
};

/** The schema admits a bare number so that the rule, which gives the valid range, is what refuses it. */
export function size(min: string, max: string, ...more: Rule[]): z.ZodString {
  const inRange = `!quantity(self).isLessThan(quantity('${min}')) && !quantity(self).isGreaterThan(quantity('${max}'))`;
  const valid = {
    rule: `type(self) == string && self.matches('${SIZE_PATTERN}') && ${inRange}`,
    message: `must be a size with a unit, from ${min} to ${max}`,
  };
  return z.string().meta({ "x-kubernetes-int-or-string": true, ...rules(valid, ...more) });
}

export const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/);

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
export const mark = z.object({ bootID: z.string(), uptimeMs: z.int() });
export type Mark = z.output<typeof mark>;

const condition = z.object({
  type: z.string(),
  status: z.enum(["True", "False", "Unknown"]),
  reason: z.string(),
  message: z.string().optional(),
  lastTransitionTime: z.string().optional(),
});

export const commonStatus = {
  message: z.string().optional().describe("What it is waiting for, or what went wrong."),
  conditions: z.array(condition).optional(),
  observedGeneration: z.int().optional().describe("The generation of the spec that this status describes."),
};
