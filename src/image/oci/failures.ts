// Tells from skopeo's words whether another attempt could help.
import type { FileSource, RegistrySource } from "../../api/image-reference.ts";
import { ImageRefused } from "../job.ts";

const HOST_TROUBLE = /no space left|disk quota|input\/output error|too many open files|cannot allocate memory/i;
const UNREACHABLE =
  /dial tcp|connection re|timeout|\bEOF\b|toomanyrequests|too many requests|(status|code)\D{0,24}(429|5\d\d)\b/i;

/** Faults of the image itself, wherever it comes from. */
const BAD_IMAGE: [RegExp, string][] = [
  [/no image found in (manifest list|image index)/, "it has no variant for this host; name a variant by its digest"],
  [/rejected by policy|Source image rejected/i, "the host's /etc/containers/policy.json rejects it"],
  [/unsupported image-specific operation|unsupported docker v2s2 media type/, "it is not a container image"],
];

/** `hidden` takes the login out of what skopeo said. */
export function pullFailure(
  source: RegistrySource,
  said: string,
  { loggedIn, hidden }: { loggedIn: boolean; hidden: (text: string) => string },
): Error {
  const denied = loggedIn
    ? `${source.registry} refused the login, or has no such image; check the pull secret and the name`
    : `${source.registry} wants a login, or has no such image; check the name, or give a pull secret for that registry`;
  const persistent: [RegExp, string][] = [
    ...BAD_IMAGE,
    [/unauthorized|authentication required|denied:|is denied|invalid username|(status|code)\D{0,24}40[13]\b/i, denied],
    [
      /manifest unknown|name unknown|reading manifest.*(not found|\b404\b)/i,
      "there is no such image; check its name and tag",
    ],
    [/HTTP response to HTTPS client/, `${source.registry} speaks plain HTTP; set insecure to allow that`],
    [
      /x509: certificate (signed by unknown|is valid for|is not valid for|relies on)|x509: cannot validate/,
      `its certificate is not trusted; put its CA in /etc/containers/certs.d/${source.registry}/ca.crt, or set insecure`,
    ],
  ];
  // An image may well be called "timeout" or "unauthorized".
  const words = said.replaceAll(`/${source.repository}`, "").replace(/reading manifest \S+/, "reading manifest");
  const isTransient = HOST_TROUBLE.test(words) || UNREACHABLE.test(words);
  const cause = isTransient ? undefined : persistent.find(([pattern]) => pattern.test(words))?.[1];
  const what = `can't pull ${source.reference}`;
  const detail = brief(hidden(said));
  return cause ? new ImageRefused(`${what}: ${cause} (${detail})`) : new Error(`${what}: ${detail}`);
}

export function readFailure({ kind, path }: FileSource, said: string): Error {
  if (HOST_TROUBLE.test(said)) return new Error(`can't read ${path}: ${brief(said)}`);
  const persistent: [RegExp, string][] = [
    ...BAD_IMAGE,
    [
      /more than one image|Unexpected tar manifest.json/,
      `it holds several images; name one, as in ${kind}:${path}:TAG`,
    ],
    [/no descriptor found|Tag .* not found/, "it holds no image with that tag"],
    [/permission denied/, "hearth's user may not read it"],
  ];
  const cause = persistent.find(([pattern]) => pattern.test(said))?.[1] ?? "it is not a sound image; save it again";
  return new ImageRefused(`can't read ${path}: ${cause} (${brief(said)})`);
}

/** A registry can answer with a whole web page. */
function brief(said: string): string {
  return said.length > 300 ? `${said.slice(0, 300)}…` : said;
}
