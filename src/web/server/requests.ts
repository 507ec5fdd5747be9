// The shapes of the page's requests. What an object's spec may hold is for the API server to say.
import * as z from "zod";
import { objectName } from "../../api/v1alpha1/fields.ts";
import {
  CREATED,
  DELETED,
  EDITED,
  type EditRequest,
  KIND_NAMES,
  type RightRequest,
  type TaskRequest,
  type TerminalControl,
} from "../protocol.ts";

export const target = z.object({ namespace: objectName.optional(), name: objectName, uid: z.string().min(1).max(64) });

export const streamTarget = target.extend({ run: z.string().optional() });

const cells = z.coerce.number().int().min(1).max(65_535);
const terminalSize = { cols: cells, rows: cells };

export const terminalTarget = target.extend(terminalSize);

export const terminalControl: z.ZodType<TerminalControl> = z.discriminatedUnion("type", [
  z.object({ type: z.literal("resize"), ...terminalSize }),
  z.object({ type: z.literal("drawn"), bytes: z.int().min(0) }),
]);

export const fileTarget = target.extend({ path: z.string().min(1).max(4096) });

const targets = z.array(target).min(1).max(20_000);
const ofMachines = { kind: z.literal("VirtualMachine"), targets };

export const taskRequest: z.ZodType<TaskRequest> = z.discriminatedUnion("action", [
  z.object({ action: z.enum(["start", "stop", "restart", "pause", "resume"]), ...ofMachines }),
  z.object({ action: z.literal("delete"), kind: z.enum(DELETED), targets }),
  z.object({ action: z.literal("snapshot"), name: objectName, memory: z.boolean(), ...ofMachines }),
  z.object({ action: z.literal("fork"), count: z.int(), kind: z.enum(["VirtualMachine", "Snapshot"]), targets }),
  z.object({ action: z.literal("migrate"), host: objectName, ...ofMachines }),
  z.object({ action: z.literal("rollback"), snapshot: objectName, ...ofMachines }),
  z.object({ action: z.literal("claim"), name: objectName, kind: z.literal("Pool"), targets: targets.max(1) }),
  z.object({ action: z.literal("resize"), size: z.int(), kind: z.literal("Pool"), targets }),
]);

const texts = z.record(z.string(), z.string());
const fields = z.record(z.string(), z.unknown());

export const manifest = z.strictObject({
  apiVersion: z.string().optional(),
  kind: z.enum(CREATED),
  metadata: z.strictObject({
    name: z.string(),
    namespace: objectName.optional(),
    labels: texts.optional(),
    annotations: texts.optional(),
  }),
  spec: fields.default({}),
});

export const editRequest: z.ZodType<EditRequest> = z.object({
  kind: z.enum(EDITED),
  target,
  before: fields,
  after: fields,
});

export const rightRequest: z.ZodType<RightRequest> = z.object({
  verb: z.enum(["create", "patch", "delete"]),
  kind: z.enum(KIND_NAMES),
  namespace: objectName.optional(),
  name: objectName.optional(),
});

export class BadRequest extends Error {}

export function checked<T>(shape: z.ZodType<T>, given: unknown): T {
  const { data, error } = shape.safeParse(given);
  if (!error) return data;
  const [issue] = error.issues;
  throw new BadRequest(`${issue?.path.join(".") || "the request"} is not valid: ${issue?.message}`);
}
