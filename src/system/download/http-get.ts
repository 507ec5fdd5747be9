import { PassThrough, type Readable } from "node:stream";
import type { Dispatcher } from "undici";
import { proxyDispatcher } from "./proxy.ts";

const MAX_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];

const BUFFER_BYTES = 2 ** 20;

export interface Response extends Pick<Dispatcher.ResponseData, "statusCode" | "headers"> {
  /** If the connection fails, this yields what had arrived and then throws. */
  body: AsyncIterable<Buffer>;
  discard(): void;
}

/** The URL or the file behind it is at fault, so another attempt can't help. */
export class DownloadRefused extends Error {}

export interface GetOptions {
  headers: Record<string, string>;
  signal?: AbortSignal;
  stallMs: number;
  /** Whether a redirect may lead from https to http, as it may when a checksum vouches for the result. */
  allowDowngrade: boolean;
}

/** A URL without the parts that can hold secrets. */
export function shownURL(url: URL): string {
  return `${url.protocol}//${url.host}${url.pathname}`;
}

/** `subject` names the field or setting that holds the text, for errors. */
export function parseURL(text: string, subject: string): URL {
  const url = webURL(text);
  if (!url) throw new DownloadRefused(`${subject} is not a valid http or https URL`);
  try {
    credentialsOf(url);
  } catch {
    throw new DownloadRefused(`the user or password in ${subject} has a bare "%"; write it as %25`);
  }
  return url;
}

/** Resolves to the first response that is no redirect. Credentials go only to the origin that they were given for. */
export async function httpGet(start: URL, options: GetOptions): Promise<Response> {
  const refuse = (problem: string): Error => new DownloadRefused(`${shownURL(start)} redirects ${problem}`);
  let url = start;
  for (let count = 0; count <= MAX_REDIRECTS; count++) {
    const response = await request(url, options);
    const location = headerOf(response, "location");
    if (!REDIRECTS.includes(response.statusCode) || !location) return response;
    response.discard();
    const next = webURL(location, url);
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

export function headerOf({ headers }: Response, name: string): string | undefined {
  return [headers[name]].flat()[0];
}

function webURL(text: string, base?: URL): URL | undefined {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  return url && ["http:", "https:"].includes(url.protocol) ? url : undefined;
}

function credentialsOf({ username, password }: URL): string {
  return decodeURIComponent(`${username}:${password}`);
}

async function request(url: URL, options: GetOptions): Promise<Response> {
  const headers: Record<string, string> = {
    "user-agent": "hearth",
    accept: "*/*",
    "accept-encoding": "identity",
    ...options.headers,
  };
  if (url.username || url.password) {
    headers.authorization = `Basic ${Buffer.from(credentialsOf(url)).toString("base64")}`;
  }
  const dispatcher = await proxyDispatcher();
  const response = await dispatcher.request({
    method: "GET",
    origin: url.origin,
    path: url.pathname + url.search,
    headers,
    signal: options.signal,
    headersTimeout: options.stallMs,
    bodyTimeout: options.stallMs,
  });
  const { statusCode, body } = response;
  return { statusCode, headers: response.headers, body: drainedFirst(body), discard: () => body.destroy() };
}

/** A stream that fails drops what it has buffered, so a download that is often cut would get nowhere. */
function drainedFirst(body: Readable): AsyncIterable<Buffer> {
  const buffered = new PassThrough({ highWaterMark: BUFFER_BYTES });
  let failure: Error | undefined;
  body.on("error", (error) => {
    failure = error;
    buffered.end();
  });
  body.pipe(buffered);
  return (async function* () {
    yield* buffered;
    if (failure) throw failure;
  })();
}
