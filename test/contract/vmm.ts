// What every VMM driver must do. The cases use no test runner, so that they also run inside a test host.

import assert from "node:assert/strict";
import { readFile, readlink, truncate } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { agentControl } from "../../src/guest/agent/agent-control.ts";
import { FAILURE_MARKER } from "../../src/guest/settings.ts";
import { isUnderSeccomp } from "../../src/vmm/firecracker/threads.ts";
import { processesUnder } from "../support/leftovers.ts";
import { until } from "../support/wait.ts";
import { PATIENCE_MS, type Rig, type Trial, withTrial } from "./vmm-trial.ts";

export type Cases = Record<string, (rig: Rig) => Promise<void>>;

export const VMM_CONTRACT: Cases = {
  "runs a guest on its disks, in order, until the power button is pressed": (rig) =>
    withTrial(rig, { volumes: 2 }, async (trial) => {
      await trial.booted();
      assert.equal(await trial.session.state(), "running");
      await trial.type("echo first >/dev/vdc; echo second >/dev/vdd; echo written-$?");
      await trial.shows(/written-0/);

      const stranger = trial.driver.attach({ folder: trial.folder, id: "another", accelerator: "tcg" }, () => {});
      // QEMU's monitor serves one client.
      trial.session.close();
      await assert.rejects(stranger.state(), /another \w+ answers/).finally(stranger.close);

      await pressUntilGone(trial);
      assert.equal((await trial.ended()).outcome, "poweroff");
      assert.match(await trial.printed(), /hearth: poweroff/);
      assert.match(await readFile(join(trial.folder, "data0.img"), "latin1"), /^first\n/);
      assert.match(await readFile(join(trial.folder, "data1.img"), "latin1"), /^second\n/);
    }),

  "is confined, holds its disks' locks by itself, and is a failure when killed": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      if (!rig.standIn) await assertConfined(rig, trial);
      const helpers = async () => (await processesUnder(trial.folder)).filter(({ pid }) => pid !== trial.pid);
      for (const { pid } of await helpers()) process.kill(pid, "SIGKILL");
      await until("the helpers to end", async () => (await helpers()).length === 0);
      assert.deepEqual([await trial.isLocked("root.img"), await trial.isLocked("data0.img")], [true, true]);
      assert.equal(await trial.session.state(), "running");

      process.kill(trial.pid, "SIGKILL");
      assert.equal((await trial.ended()).outcome, "failure");
      await until("the lock to go", async () => !(await trial.isLocked("root.img")));
    }),

  "ends with a poweroff when the guest powers off, and leaves no process": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      await trial.type("poweroff");
      await observeUntilGone(trial);
      assert.equal((await trial.ended()).outcome, "poweroff");
      await until("its helpers to end", async () => (await processesUnder(trial.folder)).length === 0);
    }),

  "still hears the power button after a pause for a snapshot of its disk": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      await trial.session.saver.pause();
      assert.equal(await trial.session.state(), "paused");
      await trial.session.saver.goOn();
      await pressUntilGone(trial);
      assert.equal((await trial.ended()).outcome, "poweroff");
    }),

  "opens a channel to the guest's agent, again after a pause": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      const guest = agentControl({
        open: () => trial.session.openAgentChannel(),
        isOnKit: true,
        readSettings: undefined,
      });
      await until("the agent to answer", guest.servesSsh, PATIENCE_MS);
      await trial.session.saver.pause();
      await trial.session.saver.goOn();
      guest.disconnect();
      await until("the agent to answer again", guest.servesSsh, PATIENCE_MS).finally(guest.disconnect);
    }),

  "reports a reboot": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      await trial.type("reboot");
      if (rig.vmm === "qemu") return assertResetInPlace(trial);
      assert.equal((await trial.ended()).outcome, "reboot");
    }),

  "never takes a panic for a poweroff": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      await trial.type("echo c >/proc/sysrq-trigger");
      if (rig.vmm === "qemu") return assertResetInPlace(trial);
      const { outcome, words } = await trial.ended();
      assert.equal(outcome, "failure");
      assert.match(words, /^Kernel panic - not syncing: sysrq triggered crash$/);
    }),

  "fails with the guest's words when the boot kit gives up": (rig) =>
    withTrial(rig, { tamper: (folder) => truncate(join(folder, "root.img"), 512) }, async (trial) => {
      await observeUntilGone(trial);
      const { outcome, words } = await trial.ended();
      assert.equal(outcome, "failure");
      assert.ok(words.includes(`${FAILURE_MARKER}the root disk holds no ext4`), words);
    }),
};

export async function pressUntilGone(trial: Trial): Promise<void> {
  const press = async () => {
    await trial.driver.pressPower(trial.folder).catch(() => {});
    await delay(200);
    return !trial.lives();
  };
  await until("the guest to shut down", press, PATIENCE_MS);
}

/** Keeps asking, as the agent does. */
export async function observeUntilGone(trial: Trial): Promise<void> {
  const observe = async () => {
    if ((await trial.session.state().catch(() => {})) === "halted")
      await trial.driver.pressPower(trial.folder).catch(() => {});
    await delay(500);
    return !trial.lives();
  };
  await until("the VMM to end", observe, PATIENCE_MS);
}

async function assertResetInPlace(trial: Trial): Promise<void> {
  await until("a reset", () => trial.events.includes("reset"), PATIENCE_MS);
  assert.equal(await trial.session.state(), "running");
}

async function assertConfined({ vmm, user }: Rig, { pid }: Trial): Promise<void> {
  const status = await readFile(`/proc/${pid}/status`, "utf8");
  assert.ok((await readFile(`/proc/${pid}/comm`, "utf8")).includes(vmm), "the launched pid is the VMM's");
  assert.match(status, /^NoNewPrivs:\s+1$/m);
  assert.match(status, /^CapPrm:\s+0+$/m);
  assert.ok(await isUnderSeccomp(pid), "every thread is under seccomp");
  if (!user) return;
  assert.match(status, new RegExp(`^Uid:(\\s+${user}){4}\\nGid:(\\s+${user}){4}$`, "m"));
  assert.notEqual(await readlink(`/proc/${pid}/ns/net`), await readlink("/proc/self/ns/net"));
}
