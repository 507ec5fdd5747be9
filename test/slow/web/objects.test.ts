// Forms, dialogs and pages, against a real API server. No guest runs here.
import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { parse } from "yaml";
import * as kinds from "../../../src/api/kinds.ts";
import { condition, keyFor } from "../../../src/api/meta.ts";
import { AUTHORITY } from "../../../src/api/tenancy.ts";
import { createAuthority } from "../../../src/system/certificates.ts";
import { sharedWeb } from "../../support/browser.ts";
import { declare, sharedDeclarations } from "../../support/browser-objects.ts";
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
  rows,
  sees,
  seesUnavailable,
} from "../../support/browser-steps.ts";
import { sharedInstallation } from "../../support/suite.ts";

const h = sharedInstallation();
const web = sharedWeb(() => h);
sharedDeclarations(h);

const RUNNING = { phase: "Running", hostName: "local", rootVolume: { name: "root", uid: "root" } };
const READY = condition("Ready", true, "SSHAnswers");
const specOf = async (kind, name: string) => (await h.until(kind, name, Boolean)).spec;

test("an edit keeps secrets and others' changes, and asks when both have changed a field", async () => {
  const api = await h.api();
  const entrypoint = { env: [{ name: "KEY", value: "hunter2" }] };
  await declare(api, kinds.VirtualMachines, "app", { memory: "1Gi", userData: "# hunter2", entrypoint }, {});
  const theirEdit = (spec: object) => api.patch(kinds.VirtualMachines, keyFor("app", "default"), { spec });
  const page = await web.open("virtualmachines/default/app");
  await follow(page, "Edit");
  expect(await field(page, "Image").isDisabled()).toBe(true);
  await fill(page, { Memory: "2Gi", "Maximum memory": "4Gi" });
  await theirEdit({ cpus: 3, memory: "3Gi" });
  await sees(page.getByRole("alert"), "Memory is now 3Gi");
  await photograph(page, "conflict");
  await press(page, "Keep mine");
  expect(await field(page, "CPUs").inputValue()).toBe("3");

  await press(page, "Edit as YAML");
  const text = await field(page, "Manifest").inputValue();
  const added = text.replace("    env:\n", "    env:\n      - { name: NEW, value: typed }\n");
  const attempts = [
    [text.replace("name: KEY", "name: RENAMED"), "in place of a secret"],
    [added.replace("  cpus:", "  cpu:"), 'unknown field "spec.cpu"'],
    [`${text}: [`, "The YAML can't be read"],
  ];
  for (const [manifest, refusal] of attempts) {
    await fill(page, { Manifest: manifest });
    await press(page, "Save");
    await sees(page.getByRole("alert"), refusal);
  }
  await photograph(page, "yaml");
  await fill(page, { Manifest: added.replace("  cpus:", "  cpu:") });
  const [refused] = await Promise.all([page.waitForResponse("**/api/edits"), press(page, "Save")]);
  expect(await refused.text()).toBe('strict decoding error: unknown field "spec.cpu"');
  await fill(page, { Manifest: added });
  await press(page, "Save");
  await sees(card(page, "Details"), "2Gi, up to 4Gi");
  expect(await specOf(kinds.VirtualMachines, "app")).toMatchObject({
    cpus: 3,
    userData: "# hunter2",
    entrypoint: { env: [{ name: "NEW", value: "typed" }, ...entrypoint.env] },
  });
});

test("each kind that people write has a form that saves", async () => {
  const edits = [
    [kinds.Hosts, "local", "CPUs", "12", { allocatable: { cpus: 12 } }],
    [kinds.Volumes, "data", "Size", "30Gi", { size: "30Gi" }],
    [kinds.Pools, "python", "User", "dev", { template: { spec: { user: { name: "dev" } } } }],
    [kinds.Clusters, "ci", "Most", "3", { workers: { max: 3 } }],
    [kinds.Offers, "medium", "Price per hour", "0.5", { pricePerHour: 0.5 }],
    [kinds.Providers, "acme", "Secret", "other", { secret: "other" }],
    [kinds.BackupSchedules, "nightly", "Backups to keep", "3", { keep: 3 }],
    [kinds.ResourceQuotas, "limits", "Storage", "1Ti", { hard: { cpu: "8", "requests.storage": "1Ti" } }],
  ] as const;
  const page = await web.open();
  for (const [kind, name, label, text, spec] of edits) {
    await goTo(page, `${kind.plural}/${kind.namespaced ? "default/" : ""}${name}?edit`);
    await fill(page, { [label]: text });
    await press(page, "Save");
    await card(page, "Details").waitFor();
    expect(await specOf(kind, name)).toMatchObject(spec);
  }
  await goTo(page, "snapshots/default/nightly?edit");
  await fill(page, { Labels: "keep=yes" });
  await press(page, "Save");
  await sees(card(page, "Details"), "keep=yes");
});

test("a form is kept when it is left, offers only what works, and is refused in its own words", async () => {
  const api = await h.api();
  await declare(api, kinds.MachineImages, "broken", { path: "/none" }, { phase: "Failed" });
  const going = {
    metadata: { name: "going", namespace: "default", finalizers: ["example.com/hold"] },
    spec: { size: "1Gi" },
  };
  await api.delete(kinds.Volumes, await api.create(kinds.Volumes, going));
  const page = await web.open("virtualmachines");
  await follow(page, "Create VM");
  await fill(page, { Name: "Job", User: "Dev", "Published ports": "80:80" });
  await field(page, "Display").press("u");
  await page.goBack();
  await follow(page, "Create VM");
  await sees(page, "This is what you wrote earlier");
  expect(await field(page, "Image").locator(":disabled").allTextContents()).toEqual(["broken (failed)"]);
  expect(await field(page, "going (being deleted)").isDisabled()).toBe(true);

  const faultOf = (label: string) =>
    page.locator(".field", { has: page.getByLabel(label, { exact: true }) }).getByRole("alert");
  await press(page, "Create");
  await sees(faultOf("Name"), "Name may hold only lower-case letters");
  await fill(page, { Name: "db" });
  await press(page, "Create");
  await sees(faultOf("User"), /^User must be lower-case letters/);
  await sees(faultOf("Published ports"), "its host must be at least 1024");
  await photograph(page, "refused");
  await fill(page, { User: "dev", "Published ports": "", "Maximum CPUs": "4" });
  await press(page, "Create");
  await sees(faultOf("Name"), "Name is taken");

  await fill(page, { Name: "job" });
  await field(page, "data").check();
  await press(page, "Mount a shared folder");
  await press(page, "Mount a Volume");
  const mount = (number: number, label: string) => field(page, `Mount ${number}`).getByLabel(label, { exact: true });
  await mount(1, "Shared folder").selectOption("cache");
  await mount(1, "Path in the guest").fill("/my cache");
  await mount(1, "Read-only").check();
  await mount(2, "Volume").selectOption("data");
  await mount(2, "Path in the guest").fill("/data");
  await photograph(page, "mounts");
  await press(page, "Create");
  await sees(card(page, "Details"), "/my cache from folder cache, read-only");
  expect(await specOf(kinds.VirtualMachines, "job")).toMatchObject({
    maxCpus: 4,
    user: { name: "dev" },
    mounts: [
      { folder: "cache", path: "/my cache", readOnly: true },
      { volume: "data", path: "/data" },
    ],
  });
});

test("a folder is shared, opened to namespaces by choice, and deleted", async () => {
  const page = await web.open("sharedfolders");
  await follow(page, "Share folder");
  await fill(page, { Name: "src", Path: "/srv/src", "Another namespace": "all" });
  await page.keyboard.press("Enter");
  await sees(page, 'To open it to all, choose "All namespaces"');
  await fill(page, { "Another namespace": "team" });
  await page.keyboard.press("Enter");
  await field(page, "Host").selectOption("local");
  await photograph(page, "folder");
  await press(page, "Create");
  await sees(card(page, "Details"), "default, team");

  await follow(page, "Edit");
  await field(page, "Open to").selectOption("All namespaces");
  await press(page, "Save");
  await sees(card(page, "Details"), "all namespaces");
  expect((await specOf(kinds.SharedFolders, "src")).namespaces).toEqual(["*"]);
  await press(page, "Delete");
  await sees(page.getByRole("dialog"), "The files stay in /srv/src on host local");
  await press(page.getByRole("dialog"), "Delete");
  await sees(page, "It has been deleted");
});

test("a failed job, a refused change and a failed backup need attention", async () => {
  const api = await h.api();
  const failed = [
    condition("Ready", false, "Poweroff"),
    condition("Succeeded", false, "UserDataFailed", "it exited with 3"),
  ];
  await declare(
    api,
    kinds.VirtualMachines,
    "build",
    {},
    { phase: "Stopped", exitCodes: { userData: 3 }, conditions: failed },
  );
  const refused = [READY, condition("Applied", false, "PortInUse", "port 8080 is taken")];
  await declare(api, kinds.VirtualMachines, "site", {}, { ...RUNNING, conditions: refused });
  const lastSuccess = new Date(Date.now() - 5.5 * 86_400_000).toISOString();
  const backup = { lastSuccess, conditions: [condition("Ready", false, "BackupFailed", "wrong password")] };
  await declare(api, kinds.BackupSchedules, "offsite", { repository: "/offsite", secret: "backup" }, backup);
  const page = await web.open();
  await sees(card(page, "Backups"), "5d ago");
  for (const text of ["Its user data failed", "Port 8080 is taken", "Its latest backup failed"])
    await sees(card(page, "Needs attention"), text);
  await photograph(page, "attention");
  await follow(page, "build");
  await sees(page.locator("main header .pill.bad"), "Stopped · job failed");
  await sees(card(page, "Details"), "failed, with exit status 3");
});

test("what can't work is disabled with its reason, and a deletion says what it does", async () => {
  const api = await h.api();
  const spec = { volumes: ["held"], mounts: [{ folder: "cache", path: "/cache" }] };
  const vm = await declare(api, kinds.VirtualMachines, "shared", spec, RUNNING);
  await declare(api, kinds.Volumes, "held", { size: "1Gi" }, { phase: "Ready", usedBy: 'VM "shared"' });
  await declare(api, kinds.Snapshots, "temporary", { virtualMachine: "shared" }, { phase: "Ready" });
  const ownerReferences = [{ apiVersion: vm.apiVersion, kind: vm.kind, name: "shared", uid: vm.metadata.uid }];
  await api.patch(kinds.Snapshots, keyFor("temporary", "default"), { metadata: { ownerReferences } });
  const page = await web.open("virtualmachines/default/shared");
  const dialog = page.getByRole("dialog");
  for (const action of ["Fork", "Migrate"]) await seesUnavailable(page, action, "It shares a");
  await page.getByRole("button", { name: "Fork" }).press("Enter");
  await sees(dialog, "take a Snapshot, and fork that");
  await press(dialog, "Close");
  await press(page, "Snapshot");
  expect(await dialog.getByLabel("Save the memory too").isDisabled()).toBe(true);
  await press(dialog, "Cancel");
  await press(page, "Delete");
  await sees(dialog, "Deleted with it: Snapshot temporary. Kept: Volume held.");
  await photograph(page, "delete");

  await goTo(page, "volumes");
  await field(page, "Select held").check();
  await seesUnavailable(page, "Delete", 'It is used by VM "shared"');
  await field(page, "Select data").check();
  await press(page, "Delete");
  await sees(dialog, "Delete data?");
  await sees(dialog, 'held: it is used by VM "shared"');
});

test("a Network's page has its addresses, and a Cluster's its kubeconfig", async () => {
  const api = await h.api();
  const members = [{ namespace: "default", name: "db", uid: "db", ip: "10.77.0.2" }];
  await declare(api, kinds.Networks, "team", { cidr: "10.77.0.0/24" }, { members });
  const authority = await createAuthority("tenant", 3600);
  const data = kinds.secretData({ [AUTHORITY.cert]: authority.cert, [AUTHORITY.key]: authority.key });
  await api.create(kinds.Secrets, { metadata: { name: "tenant-ca", namespace: "default" }, data });
  await declare(api, kinds.Clusters, "tenant", {}, { endpoint: "https://192.0.2.1:30000", secret: "tenant-ca" });
  const page = await web.open("networks/team");
  await sees(card(page, "Addresses").getByRole("row", { name: "db" }), "10.77.0.2");
  await sees(card(page, "Addresses"), "252 free");
  await sees(card(page, "Details"), "10.77.0.1");

  await goTo(page, "clusters/default/tenant");
  const { name, bytes } = await download(page, "Download kubeconfig");
  const { clusters, users } = parse(bytes.toString());
  const certificate = new X509Certificate(Buffer.from(users[0].user["client-certificate-data"], "base64"));
  expect([name, clusters[0].cluster.server]).toEqual(["tenant.kubeconfig", "https://192.0.2.1:30000"]);
  expect(certificate.verify(new X509Certificate(authority.cert).publicKey)).toBe(true);
});

test("long names are whole at 1280 px, and no action's card covers the selection's buttons", async () => {
  const api = await h.api();
  const names = Array.from({ length: 30 }, (_, index) => `integration-tests-of-the-payment-service-${index}`);
  const spec = { image: "debian-13-generic-cloud" };
  await Promise.all(names.map((name) => declare(api, kinds.VirtualMachines, name, spec, RUNNING)));
  const page = await web.open("virtualmachines?search=integration");
  await page.setViewportSize({ width: 1280, height: 720 });
  await sees(rows(page), names[10]);
  const cut = await page
    .locator("main td")
    .evaluateAll((cells) =>
      cells.filter((cell) => cell.scrollWidth > cell.clientWidth).map((cell) => cell.textContent),
    );
  expect(cut).toEqual([]);

  await field(page, "Select all").check();
  // With the manager paused, the task stays in view.
  await act(page, "Snapshot");
  await sees(card(page, "Actions"), "0 of 30");
  await photograph(page, "selection");
  const bar = await page.getByRole("toolbar").boundingBox();
  const tasks = await card(page, "Actions").boundingBox();
  expect(bar.y + bar.height).toBeLessThanOrEqual(tasks.y);
});
