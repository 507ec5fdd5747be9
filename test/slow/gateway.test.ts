import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { request } from "node:http";
import { get as getSecurely } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Pools, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { createAuthority, issue } from "../../src/system/certificates.ts";
import { NPM_VERSIONS, npmSdk, pypiSdk, setUpGateway, startGateway } from "../support/e2b.ts";
import { sharedInstallation } from "../support/suite.ts";

const h = sharedInstallation();
const PATIENT = { timeout: 90_000 };
let gateway: Awaited<ReturnType<typeof startGateway>>;
let Sandbox: Awaited<ReturnType<typeof npmSdk>>;

beforeAll(async () => {
  await setUpGateway();
  ({ Sandbox } = await npmSdk());
  gateway = await startGateway(h);
});
afterAll(() => gateway?.stop());

/** A sandbox of the starter image, which has no bash and no user but root. */
const small = (options = {}) => Sandbox.create("tiny", { ...gateway.options, ...options });
const output = async (sandbox, line: string, options = {}) => (await sandbox.commands.run(line, options)).stdout.trim();

async function call(path: string, { method = "GET", headers = {}, body = undefined as unknown } = {}) {
  const sent = request({
    host: "127.0.0.1",
    port: gateway.port,
    path,
    method,
    headers: { "x-api-key": gateway.options.apiKey, ...headers },
  });
  const [response] = await once(sent.end(typeof body === "object" ? JSON.stringify(body) : body), "response");
  return { status: response.statusCode, text: await text(response) };
}

test("a MachineImage, a Snapshot and a Pool are templates, and sh serves where there is no bash", async () => {
  const source = await Sandbox.create("starter", gateway.options);
  expect(await output(source, "echo $0; id -un; echo warm >/dev/shm/memory")).toMatch(/sh\nroot$/);
  await source.createSnapshot({ name: "tiny" });
  await source.kill();
  await h.apply({
    kind: "Pool",
    metadata: { name: "ready" },
    spec: { size: 1, template: { spec: { fromSnapshot: "tiny" } } },
  });
  await h.until(Pools, "ready", isReady);
  for (const template of ["tiny", "ready"]) {
    const sandbox = await Sandbox.create(template, gateway.options);
    expect(await output(sandbox, "cat /dev/shm/memory")).toBe("warm");
    expect(await h.hearth(["get", "vm"])).toContain(sandbox.sandboxId);
    expect(await sandbox.kill()).toBe(true);
    expect(await sandbox.isRunning()).toBe(false);
  }
  await h.hearth(["delete", "pool", "ready"]);
  await expect(Sandbox.create("missing", gateway.options)).rejects.toThrow('template "missing" was not found');
});

test.each(NPM_VERSIONS)("npm's e2b %s runs commands, terminals, files and watches in base", async (version) => {
  const sandbox = await (await npmSdk(version)).Sandbox.create({ ...gateway.options, envs: { A: "a b" } });
  expect(await output(sandbox, 'echo "$A" $(whoami) $(sudo id -u) $PWD; python -c "print(6 * 7)"')).toBe(
    "a b user 0 /home/user\n42",
  );
  await expect(sandbox.commands.run("echo wrong >&2; exit 3")).rejects.toMatchObject({
    exitCode: 3,
    stderr: "wrong\n",
  });
  await expect(sandbox.commands.run("sleep 600", { timeoutMs: 1000 })).rejects.toThrow(/timeout/i);

  let screen = "";
  const terminal = await sandbox.pty.create({ cols: 91, rows: 17, onData: (data) => (screen += Buffer.from(data)) });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  expect(screen).toContain("17 91");

  const events = [];
  await sandbox.files.makeDir("work");
  const watch = await sandbox.files.watchDir("work", (event) => events.push(event));
  const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index));
  await sandbox.files.write("work/a b/é.bin", new Blob([bytes]));
  expect(bytes.equals(await sandbox.files.read("work/a b/é.bin", { format: "bytes" }))).toBe(true);
  expect(await sandbox.files.list("work", { depth: 2 })).toMatchObject([
    { name: "a b", owner: "user" },
    { size: 300_000 },
  ]);
  await sandbox.files.write("work/note", "text");
  await expect.poll(() => events).toContainEqual(expect.objectContaining({ name: "note", type: "write" }));
  await expect.poll(() => events).toContainEqual(expect.objectContaining({ name: "a b", type: "create" }));
  await watch.stop();
  await sandbox.kill();
});

test("PyPI's e2b works with the printed settings alone", async () => {
  const env = { ...gateway.settings, PYTHONPATH: await pypiSdk(), HOME: process.env.HOME };
  const { stdout, stderr } = await h.beginInside(["python3", join(import.meta.dirname, "gateway-client.py")], { env })
    .ended;
  expect(stderr).toBe("");
  expect(JSON.parse(stdout)).toEqual({
    output: "hello user\n",
    exitCode: 3,
    event: "note.txt",
    state: "paused",
    file: "kept",
    killed: true,
  });
});

test("a list has filters and pages, and a fork has its source's memory and closed network", async () => {
  const source = await small({ metadata: { team: "a&b" }, allowInternetAccess: false });
  await output(source, "echo forked >/dev/shm/memory");
  const [fork] = await source.fork();
  expect(await output(fork, "cat /dev/shm/memory")).toBe("forked");
  expect((await h.until(VirtualMachines, fork.sandboxId, isReady)).spec.egress).toBe("none");
  const pages = Sandbox.list({ ...gateway.options, query: { metadata: { team: "a&b" } }, limit: 1 });
  const listed = [...(await pages.nextItems()), ...(await pages.nextItems())];
  expect([listed.map(({ sandboxId }) => sandboxId), pages.hasNext]).toEqual([
    [fork.sandboxId, source.sandboxId],
    false,
  ]);
  await source.updateNetwork({ denyOut: ["0.0.0.0/0"], allowOut: ["192.0.2.7"] });
  expect((await h.until(VirtualMachines, source.sandboxId, isReady)).spec.allow).toEqual([{ to: "192.0.2.7" }]);
  expect((await source.getMetrics())[0].memTotal).toBeGreaterThan(2 ** 25);
  await Promise.all([source.kill(), fork.kill()]);
});

test("timeouts, commands and tokens outlast the gateway", async () => {
  const first = await startGateway(h);
  const brief = await small({ ...first.options });
  const pausing = await small({ ...first.options, lifecycle: { onTimeout: "pause" } });
  const { pid } = await pausing.commands.run("read line; echo got $line", {
    background: true,
    stdin: true,
    timeoutMs: 0,
  });
  await Promise.all([brief, pausing].map((sandbox) => sandbox.setTimeout(3000)));
  await first.stop("SIGKILL");
  await h.until(VirtualMachines, pausing.sandboxId, ({ status }) => status.phase === "Paused");
  await expect.poll(() => h.hearth(["get", "vm"]), PATIENT).not.toContain(brief.sandboxId);
  const again = await Sandbox.connect(pausing.sandboxId, gateway.options);
  const command = await again.commands.connect(pid);
  await again.commands.sendStdin(pid, "it\n");
  expect((await command.wait()).stdout).toBe("got it\n");
  await again.kill();
});

describe("a guest's port", () => {
  const ECHO = String.raw`
import socket
server = socket.create_server(("127.0.0.1", 8000))
while True:
    client = server.accept()[0]
    head = client.recv(4096)
    if b"websocket" in head:
        client.send(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        client.send(client.recv(4096).upper())
    else:
        client.send(b"HTTP/1.1 200 OK\r\n\r\n" + head)
    client.close()
`;

  async function serving(options = {}) {
    const sandbox = await Sandbox.create({ ...gateway.options, ...options });
    await sandbox.files.write("echo.py", ECHO);
    await sandbox.commands.run("python echo.py", { background: true, timeoutMs: 0 });
    const headers = { host: sandbox.getHost(8000), "e2b-traffic-access-token": sandbox.trafficAccessToken ?? "" };
    await expect.poll(async () => (await call("/", { headers })).status, PATIENT).toBe(200);
    return { sandbox, headers };
  }

  test("is private, wakes a paused sandbox, and carries a WebSocket", async () => {
    const { sandbox, headers } = await serving();
    expect(headers.host).toMatch(/^8000-\w+\.localhost:\d+$/);
    expect((await call("/", { headers: { host: headers.host } })).status).toBe(403);
    await sandbox.pause();
    const answer = await call("/path?query", { headers });
    expect(answer.text).toContain("GET /path?query");
    expect((await h.until(VirtualMachines, sandbox.sandboxId, isReady)).spec.onExpiry).toBe("Pause");
    expect(answer.text).not.toContain(sandbox.trafficAccessToken);
    expect(answer.text).not.toContain(gateway.options.apiKey);
    const upgrading = request({
      host: "127.0.0.1",
      port: gateway.port,
      headers: { ...headers, connection: "Upgrade", upgrade: "websocket" },
    });
    const [, socket] = await once(upgrading.end(), "upgrade");
    socket.write("frame");
    expect(await text(socket)).toBe("FRAME");
    await sandbox.kill();
    expect((await call("/", { headers })).status).toBe(502);
  });

  test("is public on request", async () => {
    const { sandbox, headers } = await serving({ network: { allowPublicTraffic: true } });
    expect((await call("/", { headers: { host: headers.host } })).status).toBe(200);
    await sandbox.kill();
  });
});

test("writes at once into a new folder all arrive, and a failed one leaves the old file", async () => {
  const sandbox = await small();
  await Promise.all(["a", "b", "c", "d"].map((name) => sandbox.files.write(`/new/nested/${name}`, name)));
  const url = await sandbox.uploadUrl("/new/nested/a");
  const broken = { method: "POST", headers: { "content-encoding": "gzip" }, body: "not gzip" };
  expect((await call(url.slice(url.indexOf("/files")), broken)).status).toBe(400);
  await expect(sandbox.files.remove("")).rejects.toThrow("name what to remove");
  expect(await output(sandbox, "cat /new/nested/*")).toBe("abcd");
  for (const name of ["starter", "base", "tiny"])
    await expect(sandbox.createSnapshot({ name })).rejects.toThrow("already");
  await sandbox.kill();
});

test("a signed URL opens one file, for reading, until it expires", async () => {
  const sandbox = await small();
  await sandbox.files.write("/one", "first");
  await sandbox.files.write("/two", "second");
  const url = await sandbox.downloadUrl("/one", { useSignatureExpiration: 600 });
  const path = (full: string) => full.slice(full.indexOf("/files"));
  expect(await call(path(url))).toEqual({ status: 200, text: "first" });
  expect((await call(path(url).replace("one", "two"))).status).toBe(401);
  expect((await call(path(url), { method: "POST", body: "changed" })).status).toBe(401);
  expect((await call(path(await sandbox.downloadUrl("/one", { useSignatureExpiration: -60 })))).text).toContain(
    "expired",
  );
  await sandbox.kill();
});

test("a key reaches only its own namespace, and revoking it ends its streams and tokens", async () => {
  await h.hearth(["kubectl", "create", "namespace", "team"]);
  const apiKey = (await h.hearth(["gateway", "key", "create", "ci", "-n", "team"])).trim();
  const team = { ...gateway.options, apiKey };
  await expect.poll(async () => (await call("/sandboxes", { headers: { "x-api-key": apiKey } })).status).toBe(200);
  const [ours, theirs] = await Promise.all([small(), Sandbox.create("starter", team)]);
  await expect(small(team)).rejects.toThrow("was not found");
  await expect(Sandbox.connect(ours.sandboxId, team)).rejects.toThrow("not found");
  expect(await Sandbox.kill(ours.sandboxId, team)).toBe(false);
  expect(await Sandbox.list(team).nextItems()).toMatchObject([{ sandboxId: theirs.sandboxId }]);
  const { envdAccessToken } = JSON.parse(
    (await call(`/sandboxes/${theirs.sandboxId}`, { headers: { "x-api-key": apiKey } })).text,
  );
  const health = async ({ sandboxId }) =>
    (await call("/health", { headers: { "e2b-sandbox-id": sandboxId, "x-access-token": envdAccessToken } })).status;
  expect([await health(theirs), await health(ours)]).toEqual([204, 401]);

  const command = await theirs.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  const broken = expect(command.wait()).rejects.toThrow();
  await h.hearth(["gateway", "key", "revoke", "ci", "-n", "team"]);
  await broken;
  expect(await health(theirs)).toBe(401);
  await expect(Sandbox.list(team).nextItems()).rejects.toThrow("revoked");
  await Promise.all([ours.kill(), h.hearth(["delete", "vm", theirs.sandboxId, "-n", "team"])]);
});

test.each([
  ["/sandboxes", { templateID: "tiny", gpu: 1 }, 400, "gpu"],
  ["/sandboxes", { templateID: "tiny", volumeMounts: [{ name: "a" }] }, 400, "does not support volumes"],
  ["/sandboxes", { templateID: "tiny", network: { denyOut: ["192.0.2.1"] } }, 400, "denying only 192.0.2.1"],
  ["/sandboxes", { templateID: "tiny", metadata: { big: "x".repeat(200_000) } }, 400, "may have 128Ki"],
  ["/sandboxes", "{", 400, "not JSON"],
  ["/sandboxes/%E0%A4/pause", {}, 404, "was not found"],
  ["/v3/templates", {}, 501, "template builder"],
  ["/volumes", {}, 501, "volumes"],
  ["/secrets", {}, 501, "secrets"],
])("case %#: POST %s is refused in E2B's own form", async (path, body, code, cause) => {
  const answer = await call(path, { method: "POST", body });
  expect([answer.status, JSON.parse(answer.text)]).toEqual([code, { code, message: expect.stringContaining(cause) }]);
});

test("it leaves loopback only with TLS", async () => {
  expect((await h.attempt(["gateway", "--listen", "0.0.0.0"])).stderr).toContain("API keys need TLS");
  const authority = await createAuthority("test", 3600);
  const pair = await issue(authority, { name: "gateway", serves: ["boxes.test"], seconds: 3600 });
  for (const [name, pem] of Object.entries(pair)) await writeFile(join(h.folder, name), pem);
  const files = ["--tls-cert", join(h.folder, "cert"), "--tls-key", join(h.folder, "key")];
  const secure = await startGateway(h, ["--listen", "0.0.0.0", "--domain", "boxes.test", ...files]);
  expect(secure.settings.E2B_API_URL).toMatch(/^https:\/\/boxes\.test:\d+$/);
  const headers = { "x-api-key": secure.options.apiKey };
  const asking = getSecurely({
    host: "127.0.0.1",
    port: secure.port,
    servername: "boxes.test",
    ca: authority.cert,
    path: "/sandboxes",
    headers,
  });
  expect((await once(asking, "response"))[0].statusCode).toBe(200);
  await secure.stop();
});
