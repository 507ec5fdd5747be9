// node:http serves here in place of fetch, which unpacks what it downloads and refuses URLs with a password.
import { get as getHttp, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import { get as getHttps } from "node:https";
import { ImageRefused } from "./job.ts";

const MAX_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface GetOptions {
  headers: OutgoingHttpHeaders;
  signal: AbortSignal;
  stallMs: number;
  /** Whether a redirect may lead from https to http, as it may when a checksum vouches for the result. */
  allowDowngrade: boolean;
}

/** A URL without the parts that can hold secrets. */
export function shownURL(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

export function parseURL(text: string): URL {
  const url = webURL(text);
  if (!url)
    throw new ImageRefused("the image's url is not a valid http or https URL; for a file on the host, use path");
  try {
    decodeURIComponent(`${url.username}:${url.password}`);
  } catch {
    throw new ImageRefused('the user or password in the image\'s url has a bare "%"; write it as %25');
  }
  return url;
}

/** Resolves to the first response that is no redirect. Credentials go only to the origin that they were given for. */
export async function httpGet(start: URL, options: GetOptions): Promise<IncomingMessage> {
  const refuse = (problem: string): Error => new ImageRefused(`${shownURL(start)} redirects ${problem}`);
  let url = start;
  for (let count = 0; count <= MAX_REDIRECTS; count++) {
    const response = await request(url, options);
    if (!REDIRECTS.includes(response.statusCode ?? 0) || !response.headers.location) return response;
    response.destroy();
    const next = webURL(response.headers.location, url);
    if (!next) throw refuse("to something that is not an http or https URL; use the file's own URL");
    if (url.protocol === "https:" && next.protocol === "http:" && !options.allowDowngrade) {
      throw refuse("from https to http; set sha256, so that the download can be verified");
    }
    if (next.origin === start.origin && !next.username) {
      next.username = start.username;
      next.password = start.password;
    }
    url = next;
  }
  throw refuse(`more than ${MAX_REDIRECTS} times; use the file's own URL`);
}

function webURL(text: string, base?: URL): URL | undefined {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  return url && ["http:", "https:"].includes(url.protocol) ? url : undefined;
}

function request(url: URL, { headers, signal, stallMs }: GetOptions): Promise<IncomingMessage> {
  return new Promise((done, fail) => {
    let response: IncomingMessage | undefined;
    const get = url.protocol === "https:" ? getHttps : getHttp;
    const sent = get(url, {
      headers: { "user-agent": "hearth", accept: "*/*", "accept-encoding": "identity", ...headers },
      agent: false,
      timeout: stallMs,
      signal,
    });
    sent.on("response", (arrived) => {
      response = arrived;
      done(arrived);
    });
    sent.on("timeout", () => (response ?? sent).destroy(new Error(`nothing arrived for ${stallMs / 1000} s`)));
    sent.on("error", fail);
  });
}
