// Decides which requests are the user's own.
//
// A browser sends a host's cookies to all its ports, and guests publish ports on this very host. So the
// cookie opens only the page's files. Objects and streams need the token itself, which the page keeps
// where only its own origin can read. A download needs the cookie, and a ticket that the token got.
import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIPv6 } from "node:net";
import { hostname, networkInterfaces } from "node:os";

export interface Gate {
  token: string;
  address: string;
  port: number;
}

export interface Refusal {
  status: 401 | 403;
  message: string;
}

export interface Caller {
  url?: string;
  headers: IncomingHttpHeaders;
}

const LOOPBACK = ["localhost", "127.0.0.1", "::1"];

export function isWildcard(address: string): boolean {
  return address === "0.0.0.0" || address === "::";
}

/** As a browser writes it in the Host header. */
export function authorityOf(name: string, port: number): string {
  return new URL(`http://${isIPv6(name) ? `[${name}]` : name}:${port}`).host;
}

/** For Set-Cookie. Its name has the port, so that several consoles can be open at once. */
export function pageCookie(gate: Gate): string {
  return `${cookiePair(gate)}; Path=/; HttpOnly; SameSite=Lax`;
}

export function checkPageRequest(gate: Gate, caller: Caller): Refusal | undefined {
  const cookies = (caller.headers.cookie ?? "").split(";").map((cookie) => cookie.trim());
  const hasCookie = cookies.some((cookie) => isSame(cookie, cookiePair(gate)));
  const inLink = new URLSearchParams(/\?.*/.exec(caller.url ?? "")?.[0]).get("token");
  // A stale link is refused even with the cookie, or the page would take its token for the good one.
  if (inLink !== null) return checkPlace(gate, caller) ?? checkTokens(gate, [inLink]);
  return checkPlace(gate, caller) ?? (hasCookie ? undefined : checkTokens(gate, []));
}

export function checkApiRequest(gate: Gate, caller: Caller): Refusal | undefined {
  const { authorization = "", "sec-websocket-protocol": protocols = "" } = caller.headers;
  const offered = [/^Bearer (.+)$/.exec(authorization)?.[1] ?? "", ...protocols.split(",").map((each) => each.trim())];
  return checkPlace(gate, caller) ?? checkTokens(gate, offered);
}

function checkPlace({ address, port }: Gate, { headers: { host = "", origin } }: Caller): Refusal | undefined {
  const names = [address, ...LOOPBACK, ...(isWildcard(address) ? ownNames() : [])];
  if (!names.some((name) => authorityOf(name, port) === host.toLowerCase()))
    return { status: 403, message: 'the console does not go by that Host; open the link that "hearth ui" printed' };
  if (origin !== undefined && origin !== `http://${host.toLowerCase()}`)
    return { status: 403, message: "the console answers only its own page, and this request has another Origin" };
  return undefined;
}

function checkTokens({ token }: Gate, offered: string[]): Refusal | undefined {
  if (offered.some((each) => isSame(each, token))) return undefined;
  return { status: 401, message: 'this needs the console\'s token; open the link that "hearth ui" printed' };
}

function ownNames(): string[] {
  const addresses = Object.values(networkInterfaces()).flatMap((each) => each?.map(({ address }) => address) ?? []);
  return [hostname(), ...addresses];
}

function cookiePair({ token, port }: Gate): string {
  return `hearth-${port}=${createHmac("sha256", token).update("page").digest("base64url")}`;
}

function isSame(given: string, secret: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given), digest(secret));
}
