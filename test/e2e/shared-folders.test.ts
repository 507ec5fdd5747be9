import { chown, mkdir, readdir, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { SharedFolders, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isCurrent } from "../../src/api/meta.ts";
import { isRoot } from "../../src/system/home.ts";
import { machines } from "../support/machines.ts";
import { sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const vms = machines(() => h);
const OWNER = isRoot() ? { uid: 4321, gid: 4322 } : { uid: process.getuid(), gid: process.getgid() };
const asRoot = (line) => h.attempt(["exec", "root@dev", "--", "sh", "-c", line]);
const names = async (kind) => (await (await h.api()).list(kind)).items.map(({ metadata }) => metadata.name);

let project: string;

beforeAll(async () => {
  project = join(h.folder, "my project, v2");
  await mkdir(project, { mode: 0o700 });
  await writeFile(join(project, "main.c"), "from the host\n");
  await writeFile(join(h.folder, "secret"), "outside\n");
  for (const path of [project, join(project, "main.c")]) await chown(path, OWNER.uid, OWNER.gid);
  await h.hearth([
    "run",
    "dev",
    "--sudo-user",
    "dev",
    "--mount",
    `${project}:/home/dev/my src`,
    "--mount",
    `${h.folder}:/all:ro`,
  ]);
});

test("a folder's files belong to the VM's user in the guest, and to the folder's owner on the host", async () => {
  expect(await h.sh("dev", "cd 'my src'; cat main.c; stat -c %U main.c; echo built >out")).toBe("from the host\ndev");
  await asRoot("cd '/home/dev/my src'; echo root >by-root; chown 5:5 by-root");
  for (const file of ["out", "by-root"]) expect(await stat(join(project, file))).toMatchObject(OWNER);
  await writeFile(join(project, "main.c"), "edited\n");
  await until("the edit", async () => (await h.sh("dev", "cat 'my src/main.c'")) === "edited");
});

test("the guest can't leave the folder, or put a setuid program or a device there", async () => {
  await symlink(join(h.folder, "secret"), join(project, "link"));
  const { stdout, stderr } = await asRoot(
    "cd '/home/dev/my src'; cat link ../secret; chmod u+s out; chmod g+s out; mknod disk b 254 0",
  );
  expect(stdout).toBe("");
  expect(stderr.match(/not permitted/g)).toHaveLength(3);
  expect((await stat(join(project, "out"))).mode & 0o6000).toBe(0);
});

test("a read-only folder stays so when the guest mounts it for writing, and hearth's home is hidden in it", async () => {
  const { stdout, stderr } = await asRoot(
    "mount -o remount,rw /all; cat /all/secret; ls -A /all/home; echo x >/all/secret",
  );
  expect([stdout, stderr]).toEqual(["outside\n", expect.stringContaining("Read-only")]);
  expect(await readdir(h.home.root)).toContain("kubeconfig");
});

test("says that it can't be paused, forked or moved, and rolls back without touching the folder", async () => {
  for (const verb of ["pause", "fork"])
    expect((await h.attempt([verb, "dev"])).stderr).toContain("shares a host's folder");
  await vms.when("dev", ({ status }) => conditionOf(status, "Migratable")?.reason === "SharedFolder");
  await h.hearth(["snapshot", "dev", "good"]);
  await h.sh("dev", "touch broken; echo later >'my src/out'");
  await h.hearth(["rollback", "dev", "good"]);
  expect(await h.sh("dev", "ls; cat 'my src/out'")).toBe("my src\nlater");
});

test("hearth writes no keys into a folder that covers a user's own", async () => {
  const keys = join(h.folder, "dot-ssh");
  await mkdir(keys);
  await h.hearth([
    "run",
    "keyless",
    "--rm",
    "--sudo-user",
    "me",
    "--mount",
    `${keys}:/root/.ssh`,
    "--mount",
    `${keys}:/home/me`,
    "--",
    "true",
  ]);
  expect(await readdir(keys)).toEqual([]);
});

test("an offer lasts while the guest has the folder, so that its removal can be taken back", async () => {
  const { mounts } = (await vms.when("dev", () => true)).spec;
  expect(await h.hearth(["set", "dev", "--unmount", "/all"])).toContain("needs a restart: shared folders changed");
  await vms.edit("dev", { mounts });
  await vms.when("dev", (vm) => isCurrent(vm) && conditionOf(vm.status, "RestartRequired").status === "False");
});

test("a wrong folder or path is refused, and nothing is made", async () => {
  const before = await names(SharedFolders);
  const cases = [
    [`${project}/absent:/src`, "there is no folder"],
    [`${project}/main.c:/src`, "is a file"],
    [`${project}:src`, "--mount takes FOLDER:PATH"],
    [`${project}:/proc/x`, "needs an absolute path in the guest"],
    [`${project}:/etc`, "needs an absolute path in the guest"],
    [`${h.home.root}/pki:/src`, "since it is hearth's own"],
    ["unheard-of:/src", 'no SharedFolder "unheard-of"'],
  ];
  for (const [mount, message] of cases)
    expect((await h.attempt(["run", "wrong", "--mount", mount])).stderr).toContain(message);
  expect((await h.attempt(["run", "wrong", "--vmm", "firecracker", "--mount", `${project}:/src`])).stderr).toContain(
    "Firecracker has no virtiofs",
  );
  expect(await names(VirtualMachines)).toEqual(["dev"]);
  await until("its offers to go", async () => (await names(SharedFolders)).join() === before.join());
});

test("a user mounts only what an administrator has offered, and several VMs share it", async () => {
  const kubeconfig = join(h.folder, "ci.kubeconfig");
  await writeFile(kubeconfig, await h.hearth(["user", "kubeconfig", "ci", "-n", "ci"]));
  const asUser = (...args) => h.attempt(["--kubeconfig", kubeconfig, ...args]);
  expect((await asUser("run", "job", "--mount", `${project}:/src`)).stderr).toContain("only an administrator");
  const [devsFolder] = (await vms.when("dev", () => true)).spec.mounts;
  await vms.create("thief", { mounts: [devsFolder] });
  await vms.waitsFor("thief", "FolderNotAllowed");

  await h.hearth(["folder", "share", "cache", project, "--with", "ci"]);
  await until("the offer", async () => (await asUser("folder", "list")).stdout.includes("cache"));
  expect(
    (await asUser("run", "job", "--mount", "cache:/cache", "--", "sh", "-c", "echo warm >/cache/entry")).status,
  ).toBe(0);
  expect(await h.sh("dev", "cat 'my src/entry'")).toBe("warm");
  expect((await h.attempt(["delete", "sharedfolder", "cache"])).stderr).toContain('used by VM "ci/job"');
});

test("the offer that --mount made goes with its VM, and the files stay", async () => {
  await vms.discard("dev");
  await until("the offers to go", async () => (await names(SharedFolders)).join() === "cache");
  expect(await readFile(join(project, "main.c"), "utf8")).toBe("edited\n");
});
