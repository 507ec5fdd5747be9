// A day's work on one VM, in the browser alone.
import { createHash, randomBytes } from "node:crypto";
import type { Page } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { Pools, VirtualMachines } from "../../../src/api/kinds.ts";
import { isReady, keyFor } from "../../../src/api/meta.ts";
import { MIB } from "../../../src/system/quantity.ts";
import { sharedWeb } from "../../support/browser.ts";
import {
  act,
  card,
  download,
  field,
  fill,
  follow,
  goTo,
  photograph,
  press,
  reports,
  rows,
  sees,
  seesUnavailable,
} from "../../support/browser-steps.ts";
import { boot, machine, sharedInstallation } from "../../support/suite.ts";
import { until } from "../../support/wait.ts";

const h = sharedInstallation();
const web = sharedWeb(() => h);
const DEV = "virtualmachines/default/dev";
const READY = "Running · Ready";

beforeAll(async () => {
  await h.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: "16Mi" } });
  await boot(h, { dev: { volumes: ["data"], ports: [{ host: 18_080, guest: 80 }] } });
});

const heading = (page: Page) => page.locator("main header").first();
const inGuest = async (line: string) => (await h.hearth(["exec", "dev", "--", "sh", "-c", line])).trim();

function showsFolder(page: Page, path: string): Promise<unknown> {
  return until(path, async () => (await field(page, "Folder").inputValue()) === path);
}

/** With no click, so the keys go wherever the focus is. */
async function answers(page: Page, line: string, output: string | RegExp): Promise<void> {
  await sees(card(page, "Terminal"), /^Connected$/);
  await page.keyboard.type(`${line}\n`);
  await sees(page.locator(".xterm-rows"), output);
}

test("the terminal has a size, keeps up with a flood, and outlives its tab", async () => {
  const page = await web.open(`${DEV}/terminal`);
  await answers(page, 'kept=6; echo "$(id -un) on $(tty)"', /root on \/dev\/pts\/\d/);
  await page.setViewportSize({ width: 1000, height: 600 });
  const rowsNow = await until("fewer rows", async () => {
    const count = await page.locator(".xterm-rows > div").count();
    return count < 32 && count;
  });
  await answers(page, `until stty size | grep -q '^${rowsNow} '; do :; done; echo $((kept * 6))th`, "36th");
  await answers(page, "yes $(seq -s. 30) | head -c 1000000; echo; echo $((kept * 7))nd", "42nd");
  await photograph(page, "terminal");

  await follow(page, "Summary");
  await follow(page, "Terminal");
  await answers(page, "echo $((kept * 8))th", "48th");
  await page.keyboard.type("exit\n");
  await sees(card(page, "Terminal"), "The shell has exited");
  await page.keyboard.press("Enter");
  await answers(page, 'echo "new$kept shell"', "new shell");
  await page.close();
  await until("the shell to be hung up", async () => (await inGuest("ls /dev/pts")) === "ptmx");
});

test("files go to the guest and back unchanged, and their names stay text", async () => {
  await inGuest(
    String.raw`mkdir /work; cd /work; echo '<script>alert(1)</script>' >"$(printf '<b>"x\n.html')"; ln -s /dev/zero zero`,
  );
  const page = await web.open(`${DEV}/files`);
  await showsFolder(page, "/root");
  await follow(page, "Up");
  await follow(page, "work");
  await sees(rows(page), "zero");
  const buffer = randomBytes(3 * MIB);
  const upload = (bytes: Buffer) =>
    page.locator("input[type=file]").setInputFiles({ name: "a b.bin", mimeType: "text/plain", buffer: bytes });
  await reports(page, "Upload a b.bin to dev: done", () => upload(buffer));
  await sees(rows(page), "3 MiB");
  expect(await inGuest("sha256sum <'/work/a b.bin'")).toContain(createHash("sha256").update(buffer).digest("hex"));
  await photograph(page, "files");

  const saved = await download(page, "Download a b.bin");
  expect([saved.name, saved.bytes.equals(buffer)]).toEqual(["a b.bin", true]);
  expect(await page.evaluate(async (url) => (await fetch(url)).status, saved.url)).toBe(404);
  const odd = await download(page, 'Download <b>"x\ufffd.html');
  expect([odd.name, odd.bytes.toString()]).toEqual(["_b__x_.html", "<script>alert(1)</script>\n"]);
  expect(await page.locator("main b").count()).toBe(0);
  await press(page, "Download zero");
  await sees(page.getByRole("dialog"), "is not a regular file");
  await press(page, "Close");

  await inGuest("mount -t tmpfs -o size=64k none /work; echo old >'/work/a b.bin'");
  await upload(buffer);
  await press(page.getByRole("dialog"), "Replace");
  await sees(card(page, "Actions"), /no space left/i);
  expect(await inGuest("ls -A /work; cat /work/*; umount /work")).toBe("a b.bin\nold");

  const link = await page.context().newCDPSession(page);
  await link.send("Network.enable");
  const slow = { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput: 100_000 };
  await link.send("Network.emulateNetworkConditions", slow);
  const entries = () => inGuest("ls -A /work");
  const before = await entries();
  await upload(randomBytes(8 * MIB));
  await press(page.getByRole("dialog"), "Replace");
  await sees(card(page, "Actions"), /KiB of 8 MiB/);
  await press(page, "Give up");
  await until("the partial file to go", async () => (await entries()) === before);
  expect(await inGuest("wc -c <'/work/a b.bin'")).toBe(`${3 * MIB}`);
});

test("a VM that waits for a port or a Volume is listed as stuck", async () => {
  await h.apply(machine("port", { ports: [{ host: 18_080, guest: 80 }] }), machine("volume", { volumes: ["data"] }));
  const page = await web.open();
  await sees(card(page, "Needs attention"), /port 18080 .*is in use/);
  await sees(card(page, "Needs attention"), 'Volume "data" is in use by VM "dev"');
  await h.hearth(["delete", "vm", "port", "volume", "--wait=false"]);
});

test("an edit says what waits for a restart, after which the terminal has the keys and logs in as the user", async () => {
  await inGuest("echo dev:x:1000:1000::/tmp:/bin/sh >>/etc/passwd; sync");
  const page = await web.open(DEV);
  await follow(page, "Edit");
  expect(await field(page, "Published ports").inputValue()).toBe("18080:80");
  await fill(page, { Memory: "160Mi", User: "dev" });
  await photograph(page, "edit");
  await press(page, "Save");
  await card(page, "Details").waitFor();
  await sees(page.getByRole("status"), /memory.* changed; press Restart to apply/i);

  await follow(page, "Terminal");
  await answers(page, 'echo "I am $(id -un)"', "I am dev");
  await press(page, "Restart");
  const { spec } = await h.until(VirtualMachines, "dev", (vm) => vm.status.runs === 2 && isReady(vm));
  await sees(heading(page), READY);
  await page.keyboard.press("Enter");
  await answers(page, "echo up $((7 * 7))th", "up 49th");
  expect((await h.until(VirtualMachines, "dev", isReady)).spec.restartKey).toBe(spec.restartKey);

  await follow(page, "Files");
  await showsFolder(page, "/tmp");
  await field(page, "Folder").fill("/etc");
  await page.keyboard.press("Enter");
  await sees(card(page, "Files"), "dev may not write here");
  await (await h.api()).patch(VirtualMachines, keyFor("dev", "default"), { spec: { user: null } });
});

test("a migration to the VM's own host is not reported as done", async () => {
  const { metadata } = await h.until(VirtualMachines, "dev", isReady);
  const page = await web.open(DEV);
  await seesUnavailable(page, "Migrate", "There is no other host");
  // A page that has yet to hear of a move would send this.
  const body = JSON.stringify({ action: "migrate", host: "local", kind: "VirtualMachine", targets: [metadata] });
  await page.evaluate(async (body) => {
    await fetch("/api/tasks", { method: "POST", headers: { authorization: `Bearer ${localStorage.token}` }, body });
  }, body);
  await sees(card(page, "Actions"), 'it is on host "local" already');
});

test("a VM is rolled back, paused and resumed", async () => {
  const page = await web.open(DEV);
  await seesUnavailable(page, "Roll back", "It has no Snapshot");
  await inGuest("echo good >/state");
  await reports(page, "Snapshot dev: done", () => act(page, "Snapshot", { Name: "good" }));
  await inGuest("echo broken >/state");
  await reports(page, "Roll back dev: done", () => act(page, "Roll back"));
  expect(await inGuest("cat /state")).toBe("good");

  await reports(page, "Pause dev: done", () => press(page, "Pause"));
  await seesUnavailable(page, "Snapshot", "It is paused");
  expect(await page.locator(".callout.warn").count()).toBe(0);
  await press(page, "Resume");
  await sees(heading(page), READY);
});

test("a Pool is created, resized and claimed from, within a quota", async () => {
  const page = await web.open("resourcequotas?create");
  await fill(page, { Name: "team", CPUs: "8" });
  await press(page, "Create");
  await sees(card(page, "Details"), "1 of 8");

  await goTo(page, "pools?create");
  await fill(page, { Name: "warm", Size: "0" });
  await press(page, "Create");
  await act(page, "Resize", { Size: "1" });
  await h.until(Pools, "warm", ({ status }) => status?.ready === 1);
  const member = await card(page, "Unclaimed VMs").locator(".name").innerText();
  await act(page, "Claim", { Name: "job" });
  await sees(rows(page), `job (${member})`);
  await goTo(page, "");
  await sees(card(page, "Quotas"), "3 of 8");
  await photograph(page, "quota");
});
