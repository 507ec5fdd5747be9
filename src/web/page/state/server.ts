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

const UNREACHABLE = "can't reach the console's server; check that \"hearth ui\" still runs";

function authorization(): string {
  return `Bearer ${localStorage.getItem(TOKEN)}`;
}

export async function call<T>(method: string, path: string, body?: unknown): Promise<T> {
  const headers = { authorization: authorization(), "content-type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), credentials: "omit" }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response.json();
  throw new (response.status === 401 ? TokenRefused : Error)((await response.text()).trim());
}

/** Streams a file from the user's disk. Unlike fetch, XMLHttpRequest tells how far it has come. */
export function putFile(
  path: string,
  file: File,
  { onProgress, signal }: { onProgress(sentBytes: number): void; signal: AbortSignal },
): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("PUT", path);
    request.setRequestHeader("authorization", authorization());
    request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    request.onload = () => (request.status === 200 ? resolve() : reject(new Error(request.responseText.trim())));
    request.onerror = () => reject(new Error(`the file can't be read, or the page ${UNREACHABLE}`));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

/** Asks the server for a link that works once, and has the browser save what is there. */
export async function download(path: string): Promise<void> {
  const { link } = await call<{ link: string }>("POST", path);
  Object.assign(document.createElement("a"), { href: link, download: "" }).click();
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
