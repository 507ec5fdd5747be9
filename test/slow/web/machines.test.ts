import { readFile, writeFile } from "node:fs/promises";
import { createServer, type ServerResponse } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Credentials, Snapshots, VirtualMachines } from "../../../src/api/kinds.ts";
import { isReady, keyFor } from "../../../src/api/meta.ts";
import { MIB } from "../../../src/system/quantity.ts";
import { run } from "../../../src/system/run.ts";
import { sharedWeb } from "../../support/browser.ts";
import {
  act,
  card,
  follow,
  goTo,
  photograph,
  press,
  reports,
  rows,
  sees,
  seesColour,
  seesUnavailable,
  typeLine,
} from "../../support/browser-steps.ts";
import { boot, machine, remove, sharedInstallation } from "../../support/suite.ts";
import { until } from "../../support/wait.ts";

const h = sharedInstallation();
const web = sharedWeb(() => h);
const READY = "Running · Ready";
const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";

test("a VM is created from the form, used through both consoles, forked and deleted, with no reload", async () => {
  const page = await web.open();
  let loads = 0;
  page.on("request", (request) => request.isNavigationRequest() && loads++);
  const heading = page.locator("main header").first();
  await follow(page, "Create VM");
  await page.getByLabel("Name", { exact: true }).fill("web");
  await page.getByLabel("Memory", { exact: true }).fill("lots");
  await press(page, "Create");
  await sees(page.getByRole("alert"), /^Memory must be a size with a unit/);
  await page.getByLabel("Memory", { exact: true }).fill("160Mi");
  await page.getByLabel("Display").check();
  await sees(card(page, "YAML"), /kind: VirtualMachine.*name: web.*memory: 160Mi\s+display: true/s);
  await photograph(page, "create");
  await press(page, "Create");
  await sees(heading, READY);

  const { status } = await h.until(VirtualMachines, "web", isReady);
  await sees(page.getByRole("list", { name: "Chain" }), /pid \d+/);
  expect(await page.locator(".chain strong").allInnerTexts()).toEqual([
    "web",
    status.microVM,
    expect.stringMatching(/^vmm-/),
    "local",
  ]);
  await sees(card(page, "Conditions"), "SSHAnswers");
  await sees(card(page, "Events"), 'SSH answers, on host "local"');
  await sees(card(page, "CPU").locator(".reading"), /^[\d.]+%$/);
  await sees(card(page, "Memory").locator(".reading"), /^\d{2,3}(\.\d)? MiB$/);
  await photograph(page, "vm");

  await follow(page, "Console");
  const terminal = card(page, "Serial console").locator(".xterm-rows");
  await typeLine(page, "printf '\\033[38;2;1;200;3m%s\\033[0m\\n' $((6 * 7))nd");
  await sees(terminal, "42nd");
  expect(await terminal.getByText("42nd").evaluate((span) => getComputedStyle(span).color)).toBe("rgb(1, 200, 3)");
  await photograph(page, "console");
  await typeLine(page, "printf '\\033[42m\\033[2J' >/dev/tty1; yes $(seq -s. 40) | head -n 60; echo $((6 * 8))th");
  await sees(terminal, "48th");
  await page.keyboard.press("Control+]");
  await page.keyboard.press("3");
  await seesColour(page, [0, 170, 0]);
  // Outside a console, this key would lead up to the list.
  await h.sh("web", String.raw`printf '#!/bin/sh\nprintf "\\033[44m\\033[2J"\n' >/bin/u; chmod +x /bin/u`);
  await page.keyboard.type("u\n");
  await seesColour(page, [0, 0, 170]);
  await photograph(page, "screen");

  // More than "hearth console" replays has been printed since the first answer.
  await follow(page, "Console");
  await sees(terminal, "48th");
  await until("the first answer, further up", async () => {
    await page.keyboard.press("Shift+PageUp");
    return (await terminal.innerText()).includes("42nd");
  });
  await follow(page, "Log");
  await sees(card(page, "Log"), /^42nd$/m);

  await reports(page, "Snapshot web: done", () => act(page, "Snapshot", { Name: "warm" }));
  expect((await h.until(Snapshots, "warm", isReady)).spec.memory).toBe(true);
  await reports(page, "Fork web: done", () => act(page, "Fork"));
  expect(isReady(await (await h.api()).get(VirtualMachines, keyFor("web-1", "default")))).toBe(true);

  await follow(page, "Console");
  await press(page, "Stop");
  await sees(heading, "Stopped");
  await sees(card(page, "Serial console"), "The VM is not running");
  await press(page, "Start");
  expect(await card(page, "Serial console").locator(":focus").count()).toBe(1);
  await sees(heading, READY);
  await typeLine(page, "echo $((7 * 7))th");
  await sees(terminal, "49th");

  await act(page, "Delete");
  await sees(page, "It has been deleted");
  await follow(page, "Back to the list");
  await page.getByLabel("Select web-1").check();
  await act(page, "Delete");
  await sees(page, "There are none yet");
  expect((await (await h.api()).list(VirtualMachines)).items).toEqual([]);
  expect(loads).toBe(0);
});

test("a stuck VM says why, and a bulk action names each failure", async () => {
  await h.apply(machine("huge", { memory: "3Ti" }), machine("lost", { image: "nowhere" }));
  await h.apply({ kind: "Snapshot", metadata: { name: "one-now" }, spec: { virtualMachine: "another" } });
  await boot(h, { one: {}, two: {} });
  const page = await web.open();
  await sees(card(page, "Needs attention"), "No host can run it as it is specified");
  await follow(page, "lost");
  await sees(page.getByRole("status"), "Its image does not exist");
  await photograph(page, "stuck");

  await follow(page, "Virtual machines");
  await page.getByLabel("Select all").check();
  // With the manager paused, a snapshot lasts until it is given up.
  const manager = await h.pidOf("manager");
  process.kill(manager, "SIGSTOP");
  try {
    await act(page, "Snapshot", { Suffix: "now" });
    await sees(card(page, "Actions"), '"one-now" already exists');
    await h.until(Snapshots, "two-now", Boolean);
    await press(page, "Give up");
    await sees(card(page, "Actions"), "Snapshot 2 VirtualMachines: 2 failed");
  } finally {
    process.kill(manager, "SIGCONT");
  }
  expect((await card(page, "Actions").locator("li b").allInnerTexts()).sort()).toEqual(["one", "two"]);
  await photograph(page, "failures");
  await press(page, "Dismiss");
  await until("its undoing", async () => !(await (await h.api()).get(Snapshots, keyFor("two-now", "default"))));
  await remove(h, "one", "two");

  await press(page, "Delete");
  await photograph(page, "confirm");
  await page.keyboard.press("Escape");
  await press(page, "Clear");
  expect(await page.locator(":focus").innerText()).toBe("huge");
  await page.getByLabel("Select all").check();
  await page.getByLabel("Search").fill("huge");
  await act(page, "Delete");
  await sees(page, "Nothing matches");
  expect((await (await h.api()).list(VirtualMachines)).items.map(({ metadata }) => metadata.name)).toEqual(["lost"]);
});

test("a host process's log is followed, and markup in it or in a spec stays text", async () => {
  const more = join(h.folder, "more");
  await writeFile(more, `${MARKUP}\n`);
  const spec = { exec: "tail", args: ["-f", more], description: MARKUP };
  await h.apply({ kind: "HostProcess", metadata: { name: "talker", namespace: "host-local" }, spec });
  const page = await web.open("hostprocesses");
  await follow(page, "talker");
  await sees(card(page, "Details"), MARKUP);
  await follow(page, "Log");
  await sees(card(page, "Log"), MARKUP);
  await writeFile(more, "a later line\n", { flag: "a" });
  await sees(card(page, "Log"), "a later line");
  expect(await page.locator("main img, main b").count()).toBe(0);
  await photograph(page, "process-log");
});

test("an image's import shows how far it has come", async () => {
  const downloads: ServerResponse[] = [];
  const server = createServer((_request, response) => {
    downloads.push(response);
    response.writeHead(200, { "content-length": 8 * MIB }).write(Buffer.alloc(4 * MIB, 1));
  });
  const port = await h.island.listen(server);
  try {
    const page = await web.open("machineimages");
    await follow(page, "Import image");
    await page.getByLabel("Name", { exact: true }).fill("debian");
    await page.getByLabel("URL").fill(`http://127.0.0.1:${port}/debian.raw`);
    await press(page, "Create");
    await sees(page.getByRole("status"), "It is importing");
    await follow(page, "Images");
    await sees(rows(page), /\(\d+%\)/);
    await until("a bar", async () => (await page.getByRole("progressbar").getAttribute("value")) === "0.5");
    await photograph(page, "import");
    await page.getByLabel("Select debian").check();
    await act(page, "Delete");
  } finally {
    for (const response of downloads) response.destroy();
  }
});

test("the form sends a public key, and never a private one", async () => {
  const key = join(h.folder, "key");
  await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "me@laptop", "-f", key]);
  const page = await web.open("credentials?create");
  const sent: string[] = [];
  page.on("request", (request) => request.method() === "POST" && sent.push(request.postData() ?? ""));
  await page.getByLabel("Name", { exact: true }).fill("laptop");
  for (const file of [key, `${key}.pub`]) {
    await page.getByLabel("Public keys").fill(await readFile(file, "utf8"));
    await press(page, "Create");
  }
  await sees(card(page, "Details"), (await h.until(Credentials, "laptop", isReady)).status.fingerprints[0]);
  expect(sent).toEqual([expect.stringContaining("ssh-ed25519")]);
});

test("a hearth-user works in its namespace, and is told what it may not see", async () => {
  const kubeconfig = join(h.folder, "ci.kubeconfig");
  await writeFile(kubeconfig, await h.hearth(["user", "kubeconfig", "ci", "-n", "team"]));
  await h.apply(machine("not-theirs", { action: "stop" }));
  const page = await web.open("", "--kubeconfig", kubeconfig);
  await sees(card(page, "Hosts"), "It needs list and watch on hosts across the cluster");
  await sees(page, "hearth:user:team:ci");
  await photograph(page, "user-overview");

  await follow(page, "Create VM");
  await sees(page, "You may not list machineimages, so type the name");
  await page.getByLabel("Name", { exact: true }).fill("job");
  await page.getByRole("textbox", { name: "Image" }).fill("starter");
  await page.getByLabel("Namespace", { exact: true }).fill("default");
  await press(page, "Create");
  await sees(page.getByRole("alert"), "Namespace is not one in which you may create this");
  await photograph(page, "user-create");
  await page.getByLabel("Namespace", { exact: true }).fill("team");
  await press(page, "Create");
  await sees(page.locator("main header").first(), READY);
  expect(await page.locator(".chain strong").allInnerTexts()).toEqual([
    "job",
    expect.stringMatching(/^job-/),
    "Not visible",
    "local",
  ]);
  await sees(card(page, "CPU").locator(".reading"), /%$/);
  await photograph(page, "user-vm");
  await follow(page, "Console");
  await typeLine(page, "echo $((6 * 7))nd");
  await sees(page.locator(".xterm-rows"), "42nd");

  for (const plural of ["hosts", "hostprocesses", "microvms", "machineimages", "networks", "offers", "providers"]) {
    await goTo(page, plural);
    await sees(page.getByRole("main"), `list and watch on ${plural}`);
  }
  await h.apply({
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: { name: "team", namespace: "team" },
    spec: { hard: { cpu: "4" } },
  });
  await goTo(page, "resourcequotas/team/team");
  await sees(card(page, "Details"), "1 of 4");
  await seesUnavailable(page, "Edit", "You may not patch resourcequotas here");
  await goTo(page, "virtualmachines/default/not-theirs");
  await sees(page, "The console reads only namespace team");
  await goTo(page, "virtualmachines");
  expect(await rows(page).locator(".name").first().innerText()).toBe("job");
  expect(await rows(page).count()).toBe(1);
});
