// The ways in which hearth gets onto a machine.
import { chmod, cp, mkdir, mkdtemp, readdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { removeTree } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import { succeed } from "../support/command.ts";
import {
  type Installation,
  type InstallationOptions,
  prepareInstallation,
  REPOSITORY,
} from "../support/installation.ts";
import { until } from "../support/wait.ts";

const NOBODY = 65534;
let scratch: string;
let origin: string;

/** A repository of this working tree, whether or not it is committed. */
beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), "hearth-install-"));
  await chmod(scratch, 0o755);
  origin = join(scratch, "origin");
  const ignored = new Set([".git", "node_modules", "dist"].map((name) => join(REPOSITORY, name)));
  await cp(REPOSITORY, origin, { recursive: true, filter: (path) => !ignored.has(path) });
  const commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm Test";
  await succeed(["sh", "-c", commit], { cwd: origin });
});
afterAll(() => removeTree(scratch));

async function using(options: InstallationOptions, use: (h: Installation) => Promise<void>): Promise<void> {
  const h = await prepareInstallation(options);
  await use(h).finally(h.destroy);
}

async function runsAfterInstalling(name: string, source: string): Promise<void> {
  const cwd = join(scratch, name);
  await mkdir(cwd);
  await succeed(["npm", "install", "--prefix", cwd, "--no-audit", "--no-fund", source], { cwd });
  await using({ command: [join(cwd, "node_modules/.bin/hearth")] }, async (h) => {
    await h.hearth(["up"], { cwd });
    expect(await h.hearth(["run", "a", "--", "uname", "-a"], { cwd })).toMatch(/^Linux a /);
    const script = 'import { connect } from "hearth"; console.log((await (await connect()).get("a")).name)';
    expect((await h.beginInside(["node", "--input-type=module", "-e", script], { cwd }).ended).stdout).toBe("a\n");
  });
}

test("npm start works in a fresh clone, and again, and for an ordinary user; its package installs and runs", async () => {
  const cwd = join(scratch, "clone");
  await succeed(["git", "clone", "-q", origin, cwd]);
  // The first half of npm start, which needs the npm registry. The rest runs where there is no way out.
  await succeed(["sh", "scripts/ready.sh"], { cwd });
  for (const uid of isRoot() ? [undefined, NOBODY] : [undefined]) {
    await using({ uid, command: ["node", join(cwd, "dist/hearth.js")] }, async (h) => {
      for (const _ of ["first", "again"]) {
        const { status, stdout, stderr } = await h.beginInside(["npm", "start"], {
          cwd,
          env: { npm_config_update_notifier: "false" },
        }).ended;
        expect(status, stderr).toBe(0);
        expect(stdout).toMatch(/^Linux demo /m);
      }
    });
  }
  await succeed(["npm", "pack", "--pack-destination", scratch], { cwd });
  const packed = (await readdir(scratch)).find((name) => name.endsWith(".tgz")) ?? "";
  await runsAfterInstalling("packed", join(scratch, packed));
});

test("installed from a git URL, it runs a VM", () => runsAfterInstalling("from-git", `git+file://${origin}`));

test("an interrupted up, and then two at once, leave one healthy installation", () =>
  using({}, async (h) => {
    const interrupted = h.begin(["up"]);
    await until("etcd to start", () => h.pidOf("etcd"));
    interrupted.child.kill("SIGKILL");
    await interrupted.ended;
    await Promise.all([h.hearth(["up"]), h.hearth(["up"])]);
    const status = await h.hearth(["status", "-o", "json"]);
    await h.hearth(["up"]);
    expect(await h.hearth(["status", "-o", "json"])).toBe(status);
    expect(await h.attempt(["doctor"])).toMatchObject({ status: 0 });
    expect(await h.hearth(["run", "a", "--rm", "--", "hostname"])).toBe("a\n");
  }));
