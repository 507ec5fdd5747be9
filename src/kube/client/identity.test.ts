import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, type Server } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { createAuthority, issue, type KeyPair } from "../../system/certificates.ts";
import { loadKubeconfig, parseKubeconfig } from "./kubeconfig.ts";
import { createTransport } from "./transport.ts";

let folder: string;
let server: Server;
let authority: KeyPair;
const refused = new Set<string>();

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "hearth-identity-"));
  authority = await createAuthority("test", 3600);
  await writeFile(join(folder, "ca.crt"), authority.cert);
  const pair = await issue(authority, { name: "server", serves: ["127.0.0.1"], seconds: 3600 });
  server = createServer({ ...pair, requestCert: true, rejectUnauthorized: false }, ({ headers, socket }, response) => {
    const who = headers.authorization?.slice("Bearer ".length) ?? socket.getPeerCertificate().subject?.CN;
    response.writeHead(refused.has(who) ? 401 : 200).end(JSON.stringify(who));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
});
afterEach(() => vi.restoreAllMocks());
afterAll(async () => {
  server.close().closeAllConnections();
  await rm(folder, { recursive: true });
});

const configFor = (user, cluster = {}) =>
  JSON.stringify({
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster: { server: `https://127.0.0.1:${server.address().port}`, ...cluster } }],
    users: [{ name: "u", user }],
  });

/** Resolves to a function that asks the server who is calling. */
async function signIn(user, cluster: object = { "certificate-authority": "ca.crt" }) {
  await writeFile(join(folder, "config"), configFor(user, cluster));
  const transport = createTransport(await loadKubeconfig(join(folder, "config")));
  return () => transport.json({ path: "/" });
}

function passTime(ms: number) {
  const now = performance.now() + ms;
  vi.spyOn(performance, "now").mockReturnValue(now);
}

const answer = (status) => writeFile(join(folder, "answer"), JSON.stringify({ status }));
const exec = () => ({
  apiVersion: "client.authentication.k8s.io/v1",
  command: "sh",
  args: ["-c", 'echo "$KUBERNETES_EXEC_INFO" >>"$AT/asked"; cat "$AT/answer"'],
  env: [{ name: "AT", value: folder }],
});

test("a token's file is read again after a while, and at once when the token is refused", async () => {
  await writeFile(join(folder, "token"), "first\r\n");
  const who = await signIn({ tokenFile: "token" });
  expect(await who()).toBe("first");
  await writeFile(join(folder, "token"), "second");
  passTime(61_000);
  expect(await who()).toBe("second");
  await writeFile(join(folder, "token"), "third");
  refused.add("second");
  passTime(2000);
  expect(await who()).toBe("third");
});

test("a plugin runs once for many calls, and again when its answer runs out, which may be a certificate", async () => {
  await answer({ token: "brief", expirationTimestamp: new Date(Date.now() + 600_000).toISOString() });
  const who = await signIn({ exec: exec() });
  expect([...(await Promise.all([who(), who()])), await who()]).toEqual(["brief", "brief", "brief"]);
  expect(JSON.parse(await readFile(join(folder, "asked"), "utf8"))).toEqual({
    apiVersion: "client.authentication.k8s.io/v1",
    kind: "ExecCredential",
    spec: { interactive: false },
  });
  const { cert, key } = await issue(authority, { name: "certified", client: true, seconds: 3600 });
  await answer({ clientCertificateData: cert, clientKeyData: key });
  passTime(600_000);
  expect(await who()).toBe("certified");
});

test("a plugin's fault is named, and what it printed is not", async () => {
  await writeFile(join(folder, "answer"), "sesame");
  await expect((await signIn({ exec: exec() }))()).rejects.toThrow(
    /^the kubeconfig's plugin, sh, printed no ExecCredential with a token or certificate$/,
  );
  const missing = { ...exec(), command: "no-such-plugin", installHint: "get it\nthere" };
  await expect((await signIn({ exec: missing }))()).rejects.toThrow(/no-such-plugin, is not on PATH; get it there/);
});

test("what a plugin says to the user is shown, and one that must ask is refused where it can't", async () => {
  await answer({ token: "asked" });
  const shown = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const prompting = { ...exec(), args: ["-c", 'echo "Open this link" >&2; cat "$AT/answer"'] };
  expect(await (await signIn({ exec: prompting }))()).toBe("asked");
  expect(shown.mock.calls.join()).toContain("Open this link");
  await expect((await signIn({ exec: { ...prompting, interactiveMode: "Always" } }))()).rejects.toThrow(
    /in a terminal/,
  );
});

test("an unknown server is refused, unless the kubeconfig says otherwise", async () => {
  await expect((await signIn({ token: "t" }, {}))()).rejects.toThrow(/certificate/);
  expect(await (await signIn({ token: "t" }, { "insecure-skip-tls-verify": true }))()).toBe("t");
});

test("a stranger's kubeconfig can name no program or file, and no way of signing in is passed over", async () => {
  await expect(parseKubeconfig(configFor({ exec: exec() }), "theirs")).rejects.toThrow(/through a plugin/);
  await expect(parseKubeconfig(configFor({ tokenFile: "/etc/hostname" }), "theirs")).rejects.toThrow(/names the file/);
  await expect(signIn({ token: "t", as: "someone" })).rejects.toThrow(/signs in with "as"/);
  await expect(signIn({ "auth-provider": { name: "oidc" } })).rejects.toThrow(/signs in with "auth-provider"/);
});
