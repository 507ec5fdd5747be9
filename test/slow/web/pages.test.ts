// The console itself: who gets in, every page, long lists and outages. No guest runs here.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { VirtualMachines } from "../../../src/api/kinds.ts";
import { keyFor } from "../../../src/api/meta.ts";
import { PATIENCE_MS, sharedWeb } from "../../support/browser.ts";
import { measureList } from "../../support/browser-figures.ts";
import { JOIN_TOKEN, sharedDeclarations } from "../../support/browser-objects.ts";
import { act, card, follow, goTo, photograph, rows, sees } from "../../support/browser-steps.ts";
import { sharedInstallation } from "../../support/suite.ts";
import { until } from "../../support/wait.ts";

const h = sharedInstallation();
const web = sharedWeb(() => h);
const UPGRADE = {
  connection: "Upgrade",
  upgrade: "websocket",
  "sec-websocket-version": "13",
  "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
};

// With the manager paused, 2,000 VMs cost only their writes.
sharedDeclarations(h);

async function ask(
  link: URL,
  path: string,
  headers: Record<string, string> = {},
  body?: string,
  method = body === undefined ? "GET" : "POST",
) {
  const socket = await h.island.connect(Number(link.port));
  const outgoing = request({ createConnection: () => socket, method, path, headers: { host: link.host, ...headers } });
  outgoing.on("error", () => {}).end(body);
  try {
    const [response] = await Promise.race([once(outgoing, "response"), once(outgoing, "upgrade")]);
    const status: number = response.statusCode;
    return { status, headers: response.headers, body: status === 101 ? "" : await text(response) };
  } finally {
    socket.destroy();
  }
}

test("a request without the token, or with another Host or Origin, is refused", async () => {
  const { link, output } = await web.serve();
  expect(output).toEqual({
    stdout: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/\?token=\w{64}\n$/),
    stderr: "",
  });
  const token = link.searchParams.get("token");
  const opened = await ask(link, `/${link.search}`);
  expect(opened.headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
  expect(opened.headers["content-security-policy"]).not.toMatch(/unsafe|\*|https?:/);
  const cookie = { cookie: opened.headers["set-cookie"][0].split(";")[0] };
  expect(cookie.cookie).not.toContain(token);
  const bearer = { authorization: `Bearer ${token}` };
  const socket = { ...UPGRADE, "sec-websocket-protocol": `hearth, ${token}` };
  const vm = "?namespace=default&name=db&uid=none";
  const routes: [path: string, pass: Record<string, string>, status: number][] = [
    ["/", cookie, 200],
    ["/files/page.js", cookie, 200],
    ["/api/session", bearer, 200],
    ["/api/secrets", bearer, 404],
    [`/api/folder${vm}&path=/`, bearer, 502],
    ["/api/rights?verb=patch&kind=Host", bearer, 200],
    ["/downloads/unknown", cookie, 404],
    ["/api/live", socket, 101],
    [`/api/terminal${vm}&cols=80&rows=24`, socket, 101],
    ...["console", "screen", "vm-log", "process-log"].map((name) => [`/api/${name}${vm}`, socket, 101] as never),
  ];
  for (const [path, pass, status] of routes) {
    const statusWith = async (headers: object) =>
      (await ask(link, path, { ...(status === 101 && UPGRADE), ...headers })).status;
    const wrong = Object.fromEntries(
      Object.entries(pass).map(([name, value]) => [name, value.replace(/.{4}$/, "XXXX")]),
    );
    expect(await statusWith({ ...pass, origin: link.origin }), path).toBe(status);
    expect(await statusWith({}), path).toBe(401);
    expect(await statusWith({ ...wrong, ...(status === 101 && UPGRADE) }), path).toBe(401);
    if (pass !== cookie) expect(await statusWith(cookie), path).toBe(401);
    for (const origin of ["http://other.example", "http://127.0.0.1:1", "null"])
      expect(await statusWith({ ...pass, origin }), path).toBe(403);
    expect(await statusWith({ ...pass, host: `other.example:${link.port}` }), path).toBe(403);
  }

  const post = async (body: string, headers: object = bearer) =>
    (await ask(link, "/api/objects", { ...headers }, body)).status;
  const manifest = (kind: string) => JSON.stringify({ kind, metadata: { name: "x", namespace: "default" }, spec: {} });
  expect(await post(manifest("VirtualMachine"), cookie)).toBe(401);
  expect(await post(manifest("VirtualMachine"), { ...bearer, origin: "http://other.example" })).toBe(403);
  for (const route of [
    "POST /api/edits",
    "POST /api/downloads/file",
    "POST /api/downloads/kubeconfig",
    "PUT /api/file",
  ]) {
    const [method, path] = route.split(" ");
    expect((await ask(link, path, cookie, "{}", method)).status, route).toBe(401);
    expect((await ask(link, path, { ...bearer, origin: "http://other.example" }, "{}", method)).status, route).toBe(
      403,
    );
    expect((await ask(link, path, bearer, "{}", method)).status, route).toBe(400);
  }
  expect(await post(manifest("Secret"))).toBe(400);
  expect(await post("{")).toBe(400);
  expect(await post("", { ...bearer, "content-length": `${2 ** 30}` })).toBe(413);
  expect(await (await h.api()).get(VirtualMachines, keyFor("x", "default"))).toBeUndefined();
});

test("it warns of an address that is not loopback, and explains one that it can't have", async () => {
  const { link, output } = await web.serve("--address", "0.0.0.0");
  await until("the warning", () => output.stderr.includes("is not loopback"));
  expect(await h.attempt(["ui", "--port", link.port])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("choose another --port"),
  });
  expect(await h.attempt(["ui", "--address", "nowhere"])).toMatchObject({ status: 2, stdout: "" });
});

test("every kind has a list and a page, and no secret reaches the browser", async () => {
  await h.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "acme" }, stringData: { password: "hunter2" } });
  const page = await web.open();
  await page.setViewportSize({ width: 1280, height: 800 });
  let received = "";
  page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => (received += payload)));
  await page.reload();
  expect(page.url()).not.toContain("token");
  await sees(card(page, "Hosts"), /0 B of [\d.]+ GiB/);
  await sees(card(page, "Clusters"), "1 of 2 joined");
  await sees(card(page, "Virtual machines"), "1 Stopped");
  await sees(card(page, "Recent Events"), "Imported");
  await photograph(page, "overview");

  const pages = [
    ["Virtual machines", "db", "nightly"],
    ["Snapshots", "nightly", "Forks"],
    ["Pools", "python", "Unclaimed VMs"],
    ["Migrations", "db-move-1", "rack-2"],
    ["Hosts", "local", "x86_64"],
    ["Host processes", "etcd", "mirror"],
    ["Images", "starter", "built in"],
    ["Credentials", "laptop", "SHA256:"],
    ["Volumes", "data", "20Gi"],
    ["Networks", "lan", "br0"],
    ["Catalogs", "default", "starter"],
    ["Clusters", "ci", "ci-node2"],
    ["Node claims", "ci-node2", "Waiting for its Node"],
    ["Offers", "medium", "3 of 4"],
    ["Rentals", "ci-node1", "1.28"],
    ["Providers", "acme", "ssh-ed25519"],
    ["Backups", "nightly", "1 day"],
    ["Shared folders", "cache", "/srv/cache"],
    ["Quotas", "limits", "0 of 8"],
  ];
  for (const [title, name, fact] of pages) {
    await page
      .getByRole("navigation")
      .getByRole("link", { name: new RegExp(`^${title}`) })
      .click();
    const link = page.getByRole("table", { name: title }).locator(".name", { hasText: name });
    await link.waitFor();
    await photograph(page, title);
    const overflow = await page.locator(".scroller").evaluate((list) => list.scrollWidth - list.clientWidth);
    expect.soft(overflow, `${title} scrolls sideways`).toBe(0);
    await link.click();
    await card(page, "Details").waitFor();
    await sees(page.getByRole("main"), fact);
    await photograph(page, `${title}-one`);
    await follow(page, "YAML");
    await sees(card(page, "YAML"), "resourceVersion");
  }
  await goTo(page, "events");
  await sees(rows(page), "its sha256 is");
  await photograph(page, "Events");
  expect(received).toContain('"kind":"Rental"');
  for (const secret of ["hunter2", btoa("hunter2"), JOIN_TOKEN]) expect(received).not.toContain(secret);
});

test("the theme follows the system until one is chosen, and -n picks the namespace", async () => {
  const page = await web.visit((await web.serve("-n", "elsewhere")).link, { colorScheme: "dark" });
  const isDark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
  await sees(page, "0 VMs");
  expect(await isDark()).toBe(true);
  for (const key of "tgv") await page.keyboard.press(key);
  await page.reload();
  await sees(page, "There are none in namespace elsewhere");
  expect(await isDark()).toBe(false);
  await photograph(page, "empty");
  await page.getByLabel("Namespace shown").selectOption("All namespaces");
  await sees(rows(page), "db");
  await page.getByRole("main").press("?");
  await sees(page.getByRole("dialog"), "Next and previous row");
  await photograph(page, "keys");
});

test("an outage is shown over what was last known, and the page recovers by itself", async () => {
  const first = await web.serve();
  const page = await web.visit(new URL("#/virtualmachines", first.link));
  const alert = page.getByRole("alert");
  await sees(rows(page), "db");
  const apiServer = await h.pidOf("apiserver");
  // Its keeper is paused, so that the outage lasts until it has been seen.
  const keeper = Number(/^PPid:\s*(\d+)/m.exec(await readFile(`/proc/${apiServer}/status`, "utf8"))[1]);
  expect(await readFile(`/proc/${keeper}/cmdline`, "utf8")).toContain(h.home.root);
  process.kill(keeper, "SIGSTOP");
  try {
    process.kill(apiServer, "SIGKILL");
    await sees(alert, "Can't reach the API server");
    expect(await rows(page).count()).toBe(1);
    await photograph(page, "disconnected");
  } finally {
    process.kill(keeper, "SIGCONT");
  }
  await alert.waitFor({ state: "detached" });

  await first.stop();
  await sees(alert, 'Check that "hearth ui" still runs');
  const second = await web.serve("--port", first.link.port);
  await sees(alert, "has a new token");
  await (await page.context().newPage()).goto(second.link.href);
  await alert.waitFor({ state: "detached" });
});

test("2,000 VMs arrive live, and are searched, scrolled and selected by keyboard with few rows drawn", async () => {
  const page = await web.open("virtualmachines?search=batch");
  const api = await h.api();
  const numbers = Array.from({ length: 2000 }, (_, index) => index + 1).values();
  const create = async () => {
    for (const number of numbers) {
      const metadata = { name: `batch-${number}`, namespace: "default", labels: { shard: `s${number % 500}` } };
      await api.create(VirtualMachines, { metadata, spec: { action: "stop" } });
    }
  };
  await Promise.all(Array.from({ length: 8 }, create));
  await sees(page, "2,000 of 2,001");
  if (process.env.HEARTH_TEST_FIGURES) console.info(await measureList(page));
  const names = () => rows(page).locator(".name").allInnerTexts();
  const focused = () => page.evaluate(() => document.activeElement?.textContent);
  const shows = (check: () => Promise<unknown>) => expect.poll(check, { timeout: PATIENCE_MS });
  expect((await names()).slice(0, 3)).toEqual(["batch-1", "batch-2", "batch-3"]);
  expect(await rows(page).count()).toBeLessThan(60);

  for (const key of ["j", "End", "k"]) {
    const before = await focused();
    await page.keyboard.press(key);
    await shows(focused).not.toBe(before);
  }
  expect(await focused()).toBe("batch-1999");
  expect(await rows(page).count()).toBeLessThan(60);
  await page.locator(".scroller").evaluate((list) => list.scrollTo({ top: list.scrollHeight / 2 }));
  await sees(rows(page), /^batch-1005$/);
  await photograph(page, "many");

  await page.keyboard.press("/");
  await page.keyboard.press("Control+a");
  await page.keyboard.type("shard=s499");
  await shows(names).toEqual(["batch-499", "batch-999", "batch-1499", "batch-1999"]);
  for (const key of ["ArrowDown", "x", "j", "j", "Shift+X"]) await page.keyboard.press(key);
  await sees(page, "3 selected");
  for (const key of ["a", "Tab"]) await page.keyboard.press(key);
  expect(await focused()).toBe("Start");
  await act(page, "Delete");
  await shows(names).toEqual(["batch-1999"]);
  await sees(page, "1 of 1,998");
});
