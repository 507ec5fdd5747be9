import { readdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { findProgram } from "../../src/system/run.ts";
import { ensurePackages } from "../support/apt.ts";
import { machine, sharedInstallation } from "../support/suite.ts";
import { openTerminal, type Terminal } from "../support/terminal.ts";

const h = sharedInstallation();

beforeAll(async () => {
  const stopped = { action: "stop" };
  await h.apply(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "team" } },
    machine("web", stopped),
    { kind: "VirtualMachine", metadata: { name: "worker", namespace: "team" }, spec: stopped },
    { kind: "Volume", metadata: { name: "data" }, spec: { size: "1Mi" } },
    { kind: "Snapshot", metadata: { name: "warm" }, spec: { virtualMachine: "web" } },
    // Unlike a VM's, a role's name may hold nearly anything.
    ...["odd$(touch ran)", "odd`touch ran`", "plain:role"].map((name) => ({
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      metadata: { name },
    })),
  );
  await h.hearth(["get", "vm"]);
  for (const name of ["my key.pub", "x$(touch ran)"]) await writeFile(join(h.folder, name), "");
  await writeFile(join(h.folder, "team.conf"), await h.hearth(["user", "kubeconfig", "ci", "-n", "team"]));
});

for (const shell of ["bash", "zsh", "fish"] as const) {
  describe(shell, () => {
    let terminal: Terminal;
    beforeAll(async () => {
      await ensurePackages({ [shell]: shell }).catch(console.warn);
      if (findProgram(shell)) terminal = await openTerminal(shell, h);
      else console.warn(`SKIPPED: completion in ${shell}, which could not be installed`);
    });
    beforeEach(({ skip }) => skip(!findProgram(shell)));
    afterAll(() => terminal?.close());

    test.each([
      ["hearth host dr", "ain "],
      ["hearth run a --ssh-k", "ey "],
      ["hearth run a --vmm=f", "irecracker "],
      ["hearth run a --ssh-key my", "\\ key.pub "],
      ["hearth run a --user-data=tea", "m.conf "],
      ["hearth run a --cpus tea", ""],
      ["hearth run a -v d", "ata "],
      ["hearth ssh w", "eb "],
      ["hearth -n team ssh w", "orker "],
      ["hearth --kubeconfig ~/team.conf ssh w", "orker "],
      ["hearth fork snapshot/w", "arm "],
      ["hearth logs process/hearth-et", "cd "],
      ["hearth cp a w", "eb:"],
      ["hearth get vm -n team w", "orker "],
      ["hearth get clusterrole plain:r", "ole "],
      ["hearth apply -f tea", "m.conf "],
    ])("completes %j", async (typed, added) => {
      expect(await terminal.complete(typed)).toBe(typed + added);
    });

    test("runs neither a name nor what was typed", async () => {
      expect(await terminal.complete("hearth get clusterrole odd")).toBe("hearth get clusterrole odd");
      expect(await terminal.complete("hearth restore x")).toBe("hearth restore x\\$\\(touch\\ ran\\) ");
      await terminal.complete('hearth -n "$(touch ran)" ssh w');
      await terminal.complete('hearth restore "$(touch ran)"/');
      expect(await readdir(h.folder)).not.toContain("ran");
    });
  });
}

test("a server that is silent, down or absent gives no names and no complaint", async () => {
  const port = await h.island.listen(createServer((socket) => socket.on("error", () => {}).resume()));
  const config = await readFile(h.home.kubeconfig, "utf8");
  const silent = join(h.folder, "silent");
  const down = join(h.folder, "down");
  await writeFile(silent, config.replace(/(?<=127\.0\.0\.1:)\d+/, String(port)));
  await writeFile(down, config.replace(/(?<=127\.0\.0\.1:)\d+/, "1"));
  const lines = [silent, down, "absent"].flatMap((file) =>
    ["ssh", "get vm"].map((verb) => `hearth --kubeconfig ${file} ${verb} `),
  );
  const began = performance.now();
  for (const outcome of await Promise.all(lines.map((line) => h.attempt(["__complete", line]))))
    expect(outcome).toEqual({ status: 0, stdout: "words\n", stderr: "" });
  // The transport alone would wait 15 s.
  expect(performance.now() - began).toBeLessThan(12_000);
});
