import { hasCode, messageOf } from "./errors.ts";

/** Node gives up on each of a host's addresses after 250 ms, which is less than one round trip on a slow link. */
const ADDRESS_TIMEOUT_MS = 5000;

/** For net.connect and tls.connect, and for the HTTP clients that pass their options on to those. */
export const CONNECT_OPTIONS = { autoSelectFamily: true, autoSelectFamilyAttemptTimeout: ADDRESS_TIMEOUT_MS };

/** Words to add to the message of a failed connection. ufw drops the packets, and firewalld says that there is no route. */
export function firewallHint(error: unknown, host: string, port: number | string): string {
  const isLoopback = /^(127\.|localhost$|\[?::1\]?$)/.test(host);
  const looksFiltered = hasCode(error, "EHOSTUNREACH", "ETIMEDOUT") || messageOf(error).startsWith("no answer");
  return looksFiltered && !isLoopback
    ? `; if that machine is up, allow TCP port ${port} in its firewall (ufw or firewalld)`
    : "";
}
