import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { messageOf } from "../errors.ts";
import { download } from "./download.ts";

const folder = await mkdtemp(join(tmpdir(), "hearth-proxy-"));
const origin = createServer((_request, response) => response.end("direct"));
const tunnels: string[] = [];
const proxy = createServer(({ url, headers }, response) => response.end(`${url} ${headers["proxy-authorization"]}`));
proxy.on("connect", ({ url }, socket) => {
  tunnels.push(url);
  socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
});
for (const server of [origin, proxy]) await once(server.listen(0, "127.0.0.1"), "listening");
const ORIGIN = `127.0.0.1:${origin.address().port}`;
const PROXY = `127.0.0.1:${proxy.address().port}`;

beforeEach(() => {
  for (const name of ["http_proxy", "https_proxy", "all_proxy", "no_proxy"])
    vi.stubEnv(name, "").stubEnv(name.toUpperCase(), "");
});
afterEach(() => vi.unstubAllEnvs());
afterAll(async () => {
  for (const server of [origin, proxy]) server.close().closeAllConnections();
  await rm(folder, { recursive: true });
});

async function fetched(scheme = "http") {
  const path = join(folder, "file");
  await download({ url: new URL(`${scheme}://${ORIGIN}/file`), path, verified: false, maxBytes: 1000, retryMs: 1 });
  return readFile(path, "utf8");
}

test.each(["http_proxy", "HTTP_PROXY", "all_proxy"])(
  "%s is honoured, with its password, unless no_proxy says not",
  async (name) => {
    vi.stubEnv(name, `http://user:p%40ss@${PROXY}`);
    expect(await fetched()).toBe(`http://${ORIGIN}/file Basic ${btoa("user:p@ss")}`);
    vi.stubEnv("no_proxy", "other.test, 127.0.0.1");
    expect(await fetched()).toBe("direct");
  },
);

test("https goes through a tunnel, and a proxy's refusal is named", async () => {
  vi.stubEnv("https_proxy", PROXY);
  await expect(fetched("https")).rejects.toThrow(/Proxy response \(403\)/);
  expect(tunnels).toContain(ORIGIN);
});

test("a failure at each of a host's addresses has a message", () => {
  const error = new AggregateError([
    new Error("connect ETIMEDOUT 192.0.2.1:80"),
    new Error("connect ENETUNREACH ::1:80"),
  ]);
  expect(messageOf(error)).toMatch(/ETIMEDOUT.*ENETUNREACH/);
});
