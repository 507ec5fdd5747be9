// E2B's service filesystem.Filesystem.

import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import * as z from "zod";
import { GatewayError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import type { Method, RpcCall } from "./connect.ts";
import { describeEntry, makeFolders } from "./entries.ts";
import { type Guest, resolvePath } from "./guests.ts";
import { PolledWatcher } from "./polled-watcher.ts";

const atPath = z.strictObject({ path: z.string().default("") });
const listRequest = atPath.extend({ depth: z.int().min(0).default(1) });
const removeRequest = z.strictObject({ path: z.string("name what to remove").min(1) });
const watchRequest = atPath.extend({
  recursive: z.boolean().optional(),
  includeEntry: z.boolean().optional(),
  allowNetworkMounts: z.boolean().optional(),
});
const ofWatcher = z.object({ watcherId: z.string() });

async function pathOf(
  { guest, user, message }: RpcCall,
  request: z.ZodType<{ path: string }> = atPath,
): Promise<string> {
  return resolvePath(await guest.account(user), request.parse(message).path);
}

async function requireFolder({ vm }: Guest, path: string): Promise<void> {
  if (!(await vm.stat(path)).isDirectory()) throw new GatewayError(400, `${path} is not a directory`);
}

async function makeDir(call: RpcCall): Promise<object> {
  const { guest } = call;
  const path = await pathOf(call);
  if (await makeFolders(guest.vm, path, await guest.account(call.user)))
    return { entry: await describeEntry(guest, path) };
  await requireFolder(guest, path);
  throw new GatewayError(409, `directory already exists: ${path}`);
}

async function move({ guest, user, message }: RpcCall): Promise<object> {
  const { source, destination } = z.strictObject({ source: z.string(), destination: z.string() }).parse(message);
  const account = await guest.account(user);
  const from = resolvePath(account, source);
  const to = resolvePath(account, destination);
  await guest.vm.lstat(from);
  await makeFolders(guest.vm, posix.dirname(to), account);
  await guest.vm.rename(from, to);
  return { entry: await describeEntry(guest, to) };
}

async function listDir(call: RpcCall): Promise<object> {
  const { guest, signal } = call;
  const { depth } = listRequest.parse(call.message);
  const entries: object[] = [];
  async function visit(folder: string, levels: number): Promise<void> {
    for (const stats of await guest.vm.readdir(folder, { withFileTypes: true, signal })) {
      const path = posix.join(folder, stats.name);
      if (entries.push(await describeEntry(guest, path, stats)) > LIMITS.listedEntries)
        throw new GatewayError(413, `a listing may have ${LIMITS.listedEntries} entries; ask for less depth`);
      if (levels > 1 && stats.isDirectory()) await visit(path, levels - 1);
    }
  }
  await visit(await pathOf(call, listRequest), depth);
  return { entries };
}

/** Resolves once the watch has begun. */
async function watch(call: RpcCall, signal: AbortSignal): Promise<AsyncIterable<object>> {
  const { guest } = call;
  const { recursive, includeEntry } = watchRequest.parse(call.message);
  const folder = await pathOf(call, watchRequest);
  await requireFolder(guest, folder);
  const watcher = await guest.vm.watch(folder, { recursive, signal });
  async function* events(): AsyncGenerator<object> {
    for await (const { kind, filename } of watcher) {
      const hasEntry = includeEntry && kind !== "remove" && kind !== "rename";
      const entry = hasEntry
        ? await describeEntry(guest, posix.join(folder, filename)).catch(() => undefined)
        : undefined;
      yield { name: filename, type: `EVENT_TYPE_${kind.toUpperCase()}`, entry };
    }
  }
  return events();
}

async function createWatcher(call: RpcCall): Promise<object> {
  const { watchers } = call.guest;
  const watcherId = randomUUID();
  const closing = new AbortController();
  const close = (): void => {
    closing.abort();
    watchers.delete(watcherId);
  };
  const events = await watch(call, closing.signal);
  if (watchers.size >= LIMITS.watchersPerSandbox) {
    close();
    throw new GatewayError(429, `a sandbox may have ${LIMITS.watchersPerSandbox} watchers`);
  }
  watchers.set(watcherId, new PolledWatcher(events, close));
  return { watcherId };
}

function watcherOf({ guest, message }: RpcCall): PolledWatcher {
  const watcher = guest.watchers.get(ofWatcher.parse(message).watcherId);
  if (!watcher)
    throw new GatewayError(
      404,
      "this gateway has no such watcher; it ends with a pause, and with the gateway that made it",
    );
  return watcher;
}

export const FILESYSTEM_SERVICE: Record<string, Method> = {
  Stat: { unary: async (call) => ({ entry: await describeEntry(call.guest, await pathOf(call)) }) },
  MakeDir: { unary: makeDir },
  Move: { unary: move },
  ListDir: { unary: listDir },
  Remove: {
    async unary(call) {
      await call.guest.vm.rm(await pathOf(call, removeRequest), { recursive: true, force: true });
      return {};
    },
  },
  WatchDir: {
    keepAlive: { keepalive: {} },
    async stream(call, send) {
      const events = await watch(call, call.signal);
      await send({ start: {} });
      for await (const filesystem of events) await send({ filesystem });
    },
  },
  CreateWatcher: { unary: createWatcher },
  GetWatcherEvents: { unary: async (call) => ({ events: watcherOf(call).take() }) },
  RemoveWatcher: {
    async unary(call) {
      watcherOf(call).close();
      return {};
    },
  },
};
