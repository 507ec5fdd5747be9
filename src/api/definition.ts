import type * as z from "zod";
import type { Rule } from "./fields.ts";
import type { Kind, KubeObject } from "./meta.ts";

export interface Column {
  name: string;
  jsonPath: string;
  type?: "string" | "integer" | "number" | "date";
  /** Shown only by `-o wide`. */
  wide?: boolean;
}

/** All there is to say about one kind. Its CRD and its reference page derive from this. */
export interface Definition {
  kind: Kind<KubeObject>;
  description: string;
  shortNames?: string[];
  spec: z.ZodType;
  status: z.ZodType;
  /** CEL rules on the whole object. */
  rules?: Rule[];
  columns: Column[];
}

export const PHASE: Column = { name: "Phase", jsonPath: ".status.phase" };
export const READY: Column = { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' };
export const AGE: Column = { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" };
export const MESSAGE: Column = { name: "Message", jsonPath: ".status.message" };
