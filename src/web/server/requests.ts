// The shapes of the page's requests. What an object's spec may hold is for the API server to say.
import * as z from "zod";
import { objectName } from "../../api/v1alpha1/fields.ts";
import { CREATED, DELETED, type TaskRequest } from "../protocol.ts";

export const target = z.object({ namespace: objectName.optional(), name: objectName, uid: z.string().min(1).max(64) });

export const streamTarget = target.extend({ run: z.string().optional() });

const targets = z.array(target).min(1).max(20_000);
const ofMachines = { kind: z.literal("VirtualMachine"), targets };

export const taskRequest: z.ZodType<TaskRequest> = z.discriminatedUnion("action", [
  z.object({ action: z.enum(["start", "stop", "restart", "pause", "resume"]), ...ofMachines }),
  z.object({ action: z.literal("delete"), kind: z.enum(DELETED), targets }),
  z.object({ action: z.literal("snapshot"), name: objectName, memory: z.boolean(), ...ofMachines }),
  z.object({ action: z.literal("fork"), count: z.int(), kind: z.enum(["VirtualMachine", "Snapshot"]), targets }),
  z.object({ action: z.literal("migrate"), host: objectName, ...ofMachines }),
]);

export const manifest = z.object({
  kind: z.enum(CREATED),
  metadata: z.object({
    name: z.string(),
    namespace: objectName.optional(),
    labels: z.record(z.string(), z.string()).optional(),
  }),
  spec: z.record(z.string(), z.unknown()),
});

export class BadRequest extends Error {}

export function checked<T>(shape: z.ZodType<T>, given: unknown): T {
  const { data, error } = shape.safeParse(given);
  if (!error) return data;
  const [issue] = error.issues;
  throw new BadRequest(`${issue?.path.join(".") || "the request"} is not valid: ${issue?.message}`);
}
