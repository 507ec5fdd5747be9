// Kills each party to a live migration at each of its steps.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { MicroVMs, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { hostNamespace } from "../../src/api/names.ts";
import { isRoot } from "../../src/system/home.ts";
import { MONITORS } from "../../src/vmm/qemu/command.ts";
import { connectQmp } from "../../src/vmm/qemu/qmp.ts";
import { ask, runFolders, watchCopies } from "../support/copies.ts";
import { holdsOnly } from "../support/debris.ts";
import { sharedFleet } from "../support/fleet.ts";
import { vmmsOf } from "../support/footprint.ts";
import { boot } from "../support/suite.ts";
import { until } from "../support/wait.ts";
import { addTester, startWorkload } from "../support/workload.ts";

const STEPS = ["begun", "target waiting", "mirroring", "copying memory", "sent", "switched", "resumed"] as const;
const VICTIMS = ["manager", "source agent", "target agent", "target VMM"] as const;
const CASES = STEPS.flatMap((step) => VICTIMS.map((victim) => [victim, step] as const)).filter(
  ([victim, step]) => victim !== "target VMM" || step !== "begun",
);

const COMPARISONS = Number(process.env.HEARTH_TEST_COMPARISONS ?? 3);
/** It seldom changes process, so its pages stay in the TLB. */
const CHURN =
  "while [ -e /dev/shm/on ]; do dd if=/dev/urandom of=/dev/shm/churn bs=64k count=64 conv=notrunc; i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done; done";
const MEMORY_BYTES = 128 * 2 ** 20;

async function memoryOf(folder: string): Promise<Buffer> {
  await ask(folder, "pmemsave", { val: 0, size: MEMORY_BYTES, filename: "sockets/dump" });
  return readFile(join(folder, "sockets/dump"));
}

describe.runIf(isRoot())("a live migration under fire", () => {
  const fleet = sharedFleet();
  const stageOn = async ({ name }) =>
    (await (await fleet.a.api()).list(MicroVMs, { namespace: hostNamespace(name) })).items[0]?.status?.transfer?.stage;

  beforeAll(async () => {
    const { a } = fleet;
    await addTester(a);
    await a.apply({ kind: "Network", metadata: { name: "lab" }, spec: { cidr: "10.77.0.0/24" } });
    await a.hearth(["kubectl", "patch", "host", "a", "--type=merge", "-p", '{"spec":{"unschedulable":true}}']);
    await boot(a, { web: { network: "lab", credentials: ["tester"] } });
  });

  test("the target's memory is the source's, page for page, though the guest wrote it all the while", async () => {
    const { a, b, c } = fleet;
    const manager = await a.pidOf("manager");
    await a.sh("web", `touch /dev/shm/on; setsid sh -c '${CHURN}' </dev/null >/dev/null 2>&1 &`);
    const differing: number[] = [];
    for (let round = 0; round < COMPARISONS; round++) {
      const [source, target] = (await fleet.runOf("web")).metadata.namespace === "host-b" ? [b, c] : [c, b];
      const targetAgent = await target.pidOf("agent");
      const [folder] = await runFolders(fleet, "web");
      // As over a slow link, this invites several passes.
      await ask(folder, "migrate-set-parameters", { "downtime-limit": 1 });
      const emulated = !(await ask(folder, "query-kvm")).enabled;
      const events: string[] = [];
      const monitor = await connectQmp(join(folder, MONITORS.power), (name) => events.push(name));
      const moving = a.hearth(["migrate", "web", "--to", target.name]);
      await until("the target to wait", () => stageOn(target));
      process.kill(targetAgent, "SIGSTOP");
      await until("the source to be told", () => stageOn(source));
      process.kill(manager, "SIGSTOP");
      process.kill(targetAgent, "SIGCONT");
      try {
        await until(
          "all to be sent",
          async () => (await stageOn(source)) === "Sent" && (await stageOn(target)) === "Received",
        );
        await monitor.execute("query-status").finally(monitor.close);
        // A write is lost too seldom for the comparison alone to show that none can be.
        if (emulated)
          expect(events.filter((name) => /^(STOP|RESUME|MIGRATION_PASS)$/.test(name)).join(" ")).toMatch(
            /^STOP MIGRATION_PASS (RESUME STOP )?MIGRATION_PASS$/,
          );
        const [theirs, ours] = await Promise.all((await runFolders(fleet, "web")).map(memoryOf));
        const page = (memory: Buffer, index: number) => memory.subarray(index * 4096, (index + 1) * 4096);
        expect(ours.length).toBe(MEMORY_BYTES);
        differing.push(
          Array.from({ length: MEMORY_BYTES / 4096 }).filter(
            (_, index) => !page(ours, index).equals(page(theirs, index)),
          ).length,
        );
      } finally {
        monitor.close();
        process.kill(manager, "SIGCONT");
      }
      await moving;
      await holdsOnly(fleet, "web", 1);
      expect(differing).toEqual(Array(round + 1).fill(0));
    }
    await a.sh("web", "rm /dev/shm/on");
  });

  test.each(CASES)("the %s is killed when the step is: %s", async (victim, step) => {
    const { a, b, c } = fleet;
    const api = await a.api();
    const vm = () => api.get(VirtualMachines, keyFor("web", "default"));
    const before = (await a.until(VirtualMachines, "web", isReady)).status;
    const [source, target] = before.hostName === "b" ? [b, c] : [c, b];
    const [manager, sourceAgent, targetAgent] = await Promise.all([
      a.pidOf("manager"),
      source.pidOf("agent"),
      target.pidOf("agent"),
    ]);
    const [folder] = await runFolders(fleet, "web");
    const bootID = await a.sh("web", "cat /proc/sys/kernel/random/boot_id");
    const workload = await startWorkload(a, "web");
    await until("a write", workload.acknowledged);
    const copies = watchCopies(fleet, "web");
    const frozen = new Set<number>();
    const freeze = (pid: number) => frozen.add(pid) && process.kill(pid, "SIGSTOP");
    const thaw = (pid: number) => frozen.delete(pid) && process.kill(pid, "SIGCONT");

    // A step that would pass too quickly to be hit is held, by freezing whoever takes the next.
    async function reach(): Promise<unknown> {
      await until("the move to begin", async () => (await vm()).status.move?.number === (before.move?.number ?? 0) + 1);
      if (step === "begun") return;
      await until("the target to wait", () => stageOn(target));
      freeze(targetAgent);
      if (step === "target waiting") return;
      await until("the source to be told", () => stageOn(source));
      freeze(manager);
      thaw(targetAgent);
      if (step === "mirroring") return until("a mirror", async () => (await ask(folder, "query-jobs"))?.length);
      if (step === "copying memory")
        return until("memory to flow", async () =>
          /active|switchover|completed/.test((await ask(folder, "query-migrate"))?.status),
        );
      await until(
        "all to be sent",
        async () => (await stageOn(source)) === "Sent" && (await stageOn(target)) === "Received",
      );
      if (step === "sent") return;
      freeze(targetAgent);
      thaw(manager);
      await until("the switch", async () => (await vm()).status.move.phase === "Switched");
      if (step === "switched") return;
      thaw(targetAgent);
      return until(
        "the target to run",
        async () => (await ask((await runFolders(fleet, "web"))[0], "query-status"))?.running,
      );
    }

    const moving = a.begin(["migrate", "web", "--to", target.name]);
    try {
      await reach();
      const pid =
        { manager, "source agent": sourceAgent, "target agent": targetAgent }[victim] ??
        (await vmmsOf(target)).get(before.mac)[0];
      process.kill(pid, "SIGKILL");
      frozen.delete(pid);
    } finally {
      for (const pid of frozen) thaw(pid);
    }
    const { status: exit } = await moving.ended;

    const switched = step === "switched" || step === "resumed";
    const restarts = victim === "target VMM" && (switched || exit === 0);
    const { status } = await a.until(
      VirtualMachines,
      "web",
      (each) => isReady(each) && each.status.phase === "Running" && (!restarts || each.status.runs > before.runs + 1),
    );
    expect(status.hostName).toBe(exit === 0 ? target.name : source.name);
    if (switched || victim === "manager") expect(status.hostName).toBe(target.name);
    await holdsOnly(fleet, "web", 1);
    await workload.close();
    expect(await copies()).toBe(1);
    await workload.verify();
    expect([workload.broken(), (await a.sh("web", "cat /proc/sys/kernel/random/boot_id")) !== bootID]).toEqual([
      restarts,
      restarts,
    ]);
  });
});
