import { unescape as unescapeQuery } from "node:querystring";
import * as z from "zod";
import type { Gateway } from "../context.ts";
import { describeAccess, describeSandbox, idOf, recordOf, stateOf } from "../record.ts";
import type { Reply, RestCall } from "./call.ts";
import { page } from "./call.ts";

const filters = z.strictObject({
  limit: z.string().optional(),
  nextToken: z.string().optional(),
  state: z.array(z.enum(["running", "paused"])),
  order: z.enum(["asc", "desc"]).default("desc"),
  startedAfter: z.coerce.date().optional(),
  template: z.string().optional(),
  metadata: z.string().default(""),
});

export async function listSandboxes({ sandboxes }: Gateway, { key, url }: RestCall): Promise<Reply> {
  // The first version of this call lists only those that run.
  const states = url.pathname.startsWith("/v2")
    ? url.searchParams.getAll("state").flatMap((list) => list.split(","))
    : ["running"];
  const { state, order, startedAfter, template, metadata } = filters.parse({
    ...Object.fromEntries(url.searchParams),
    state: states,
  });
  // The SDKs escape each name and value twice.
  const wanted = [...new URLSearchParams(metadata)].map((pair) => pair.map((text) => unescapeQuery(text)));
  const matches = (await sandboxes.list(key.namespace)).filter((vm) => {
    const record = recordOf(vm);
    return (
      (state.length === 0 || state.some((each) => each === stateOf(vm))) &&
      (template === undefined || template === record.template) &&
      record.createdAtMs >= (startedAfter?.getTime() ?? 0) &&
      wanted.every(([name = "", value]) => record.metadata[name] === value)
    );
  });
  const { items, nextToken } = page(
    url,
    matches,
    (vm) => `${new Date(recordOf(vm).createdAtMs).toISOString()} ${idOf(vm)}`,
    order,
  );
  return { status: 200, body: items.map(describeSandbox), nextToken };
}

export async function inspectSandbox({ sandboxes, domain }: Gateway, { key, id }: RestCall): Promise<Reply> {
  const vm = await sandboxes.get(key.namespace, id);
  return { status: 200, body: { ...describeAccess(vm, key, domain), ...describeSandbox(vm) } };
}
