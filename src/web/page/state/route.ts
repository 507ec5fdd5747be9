// Where the user is. It is kept in the address's fragment, so that links, Back and reloads work.
import { KIND_NAMES, KINDS, type KindName } from "../../protocol.ts";
import { cell } from "./cell.ts";

export interface Route {
  /** The first part of the path. */
  section: string;
  kind?: KindName;
  object?: { namespace?: string; name: string };
  tab?: string;
  query: URLSearchParams;
}

function current(): Route {
  const [path = "", query] = location.hash.slice(2).split("?");
  const [section = "", ...rest] = path.split("/");
  const kind = KIND_NAMES.find((name) => KINDS[name].plural === section);
  const [namespace, name, tab] = kind && KINDS[kind].namespaced ? rest : [undefined, ...rest];
  return { section, kind, object: name ? { namespace, name } : undefined, tab, query: new URLSearchParams(query) };
}

export const route = cell(current());
addEventListener("hashchange", () => route.set(current()));

export function listLink(kind: KindName): string {
  return `#/${KINDS[kind].plural}`;
}

export function objectLink(kind: KindName, { namespace, name }: { namespace?: string; name: string }): string {
  return [listLink(kind), ...(KINDS[kind].namespaced ? [namespace] : []), name].join("/");
}

export function go(link: string): void {
  location.hash = link;
}

/** It makes no entry in the history. An empty value removes the parameter. */
export function setQuery(name: string, value: string): void {
  const query = new URLSearchParams(route.get().query);
  if (value) query.set(name, value);
  else query.delete(name);
  history.replaceState(null, "", `${location.hash.split("?")[0]}${query.size > 0 ? `?${query}` : ""}`);
  route.set(current());
}

export function createLink(kind: KindName): string {
  return `${listLink(kind)}?create`;
}

export function editLink(kind: KindName, id: { namespace?: string; name: string }): string {
  return `${objectLink(kind, id)}?edit`;
}
