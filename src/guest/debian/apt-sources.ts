// The apt sources that go into the Debian image, which every user of the installation can read.

import { DEFAULT_MIRRORS, type Mirror } from "../../programs/debian/sources.ts";
import { MAIN_SUITE, SECURITY_SUITE } from "../../programs/debian/suites.ts";

const LOOPBACK = /^(localhost|127\..*|\[::1\])$/;
/** Some private mirrors take a token in the path. */
const PLAIN_PATH = /^(\/[a-z][a-z._-]{0,23}\d{0,2})*\/$/;

/** `used` has the mirror that each suite was read from. Debian's own stands in for one that a guest can't be given. */
export function aptSources(used: Record<string, Mirror>): string {
  const defaults = { [MAIN_SUITE]: DEFAULT_MIRRORS.main, [SECURITY_SUITE]: DEFAULT_MIRRORS.security };
  const stanzas = Object.entries(defaults).map(([suite, debians]) => {
    const own = used[suite];
    const { url, checkValidUntil } = own && suitsGuests(own) ? own : debians;
    return [
      "Types: deb",
      `URIs: ${url.origin}${url.pathname}`,
      `Suites: ${suite}`,
      "Components: main",
      "Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg",
      ...(checkValidUntil ? [] : ["Check-Valid-Until: no"]),
    ].join("\n");
  });
  return `${stanzas.join("\n\n")}\n`;
}

function suitsGuests({ url, signedBy }: Mirror): boolean {
  const mayHoldSecret = Boolean(url.username || url.password || url.search) || !PLAIN_PATH.test(url.pathname);
  const isOnHost = url.protocol === "file:" || LOOPBACK.test(url.hostname);
  const hasOwnKey = Boolean(signedBy) && !signedBy?.includes("debian-archive");
  return !mayHoldSecret && !isOnHost && !hasOwnKey;
}
