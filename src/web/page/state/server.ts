// Calls to the console's own server, with the token.
import { SUBPROTOCOL, type Target } from "../../protocol.ts";

const TOKEN = "token";

export class TokenRefused extends Error {}

/** Moves the token out of the address, and to where only this origin's tabs can read it. */
export function takeToken(): void {
  const token = new URLSearchParams(location.search).get(TOKEN);
  if (token) localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", `/${location.hash}`);
}

export async function call<T>(method: string, path: string, body?: unknown): Promise<T> {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}`, "content-type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), credentials: "omit" }).catch(() => {
    throw new Error("can't reach the console's server; check that \"hearth ui\" still runs");
  });
  if (response.ok) return response.json();
  throw new (response.status === 401 ? TokenRefused : Error)((await response.text()).trim());
}

export function openSocket(path: string): WebSocket {
  const socket = new WebSocket(`ws://${location.host}${path}`, [SUBPROTOCOL, localStorage.getItem(TOKEN) ?? "none"]);
  socket.binaryType = "arraybuffer";
  return socket;
}

export function pathFor(
  path: string,
  { namespace = "", name, uid }: Target,
  more: Record<string, string> = {},
): string {
  return `${path}?${new URLSearchParams({ namespace, name, uid, ...more })}`;
}
