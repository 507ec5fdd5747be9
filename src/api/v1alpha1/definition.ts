import type * as z from "zod";
import type { Kind, KubeObject } from "../meta.ts";
import type { Rule } from "./fields.ts";

export interface Column {
  name: string;
  jsonPath: string;
  type?: "string" | "integer" | "number" | "date";
  /** Shown only by `-o wide`. */
  wide?: boolean;
}

/** What a kind's own file says about it. */
export interface Schema {
  description: string;
  shortNames?: string[];
  spec: z.ZodType;
  status: z.ZodType;
  /** CEL rules on the whole object. */
  rules?: Rule[];
  columns: Column[];
}

/** A kind's CRD and its reference page derive from this. */
export interface Definition extends Schema {
  kind: Kind<KubeObject>;
}

export const PHASE: Column = { name: "Phase", jsonPath: ".status.phase" };
export const READY: Column = { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' };
export const AGE: Column = { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" };
export const MESSAGE: Column = { name: "Message", jsonPath: ".status.message" };
