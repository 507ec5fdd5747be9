import * as z from "zod";
import type { Gateway } from "../context.ts";
import type { Call } from "../http.ts";
import type { ApiKey } from "../keys.ts";

export interface RestCall extends Call {
  key: ApiKey;
  /** The sandbox or template that the path names. */
  id: string;
  body: unknown;
}

export interface Reply {
  status: number;
  body?: unknown;
  nextToken?: string;
}

export type RestHandler = (gateway: Gateway, call: RestCall) => Promise<Reply>;

const paging = z.object({
  limit: z.coerce.number().int().min(1).max(100).default(100),
  nextToken: z.string().optional(),
});

/** One page of items. A token names the last item given, so a page is right even if others have come or gone. */
export function page<T>(
  url: URL,
  items: T[],
  sortKeyOf: (item: T) => string,
  order: "asc" | "desc",
): { items: T[]; nextToken?: string } {
  const { limit, nextToken } = paging.parse(Object.fromEntries(url.searchParams));
  const follows = (one: string, other: string): boolean => (order === "asc" ? one > other : one < other);
  const last = nextToken && Buffer.from(nextToken, "base64url").toString();
  const left = items
    .map((item) => ({ item, sortKey: sortKeyOf(item) }))
    .filter(({ sortKey }) => !last || follows(sortKey, last))
    .sort((a, b) => (follows(a.sortKey, b.sortKey) ? 1 : -1));
  const next = left.length > limit ? left[limit - 1]?.sortKey : undefined;
  return {
    items: left.slice(0, limit).map(({ item }) => item),
    nextToken: next && Buffer.from(next).toString("base64url"),
  };
}
