// Kills and pauses hearth's processes at random, while guests write and VMs come and go.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { MachineImages } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { footprintOf, returnsTo } from "../support/footprint.ts";
import type { Installation } from "../support/installation.ts";
import { until } from "../support/wait.ts";
import {
  audit,
  auditAfterCrash,
  checkVmms,
  createVM,
  deleteVM,
  type Guest,
  PATIENCE_MS,
  startGuest,
} from "./guests.ts";
import { ALL_ROLES, healthCheck, pidsOf, type Role, strike } from "./victims.ts";

const LASTING_GUESTS = 2;
const LONGEST_BURST = 8;
const PAUSE_SHARE = 0.2;
/** Longer than the manager's Lease, and than any call to the API server may take. */
const LONG_PAUSE_MS = 20_000;

export interface ChaosOptions {
  /** Fixes the choice of victims, signals and delays. What each strike interrupts is up to the machine. */
  seed: number;
  kills: number;
  progress(line: string): void;
  /** Ends the strikes early. */
  signal?: AbortSignal;
}

export interface Tally {
  kills: number;
  pauses: number;
  killsByRole: Partial<Record<Role, number>>;
  /** VMs that were created and deleted among the strikes. */
  passingVMs: number;
  verifiedBytes: number;
}

/** Rejects if a guest or an acknowledged byte was lost, a VM ran twice, or anything was left behind. */
export async function runChaos(at: Installation, options: ChaosOptions): Promise<Tally> {
  const { progress } = options;
  const tally: Tally = { kills: 0, pauses: 0, killsByRole: {}, passingVMs: 0, verifiedBytes: 0 };
  await at.until(MachineImages, "starter", isReady);
  const before = await footprintOf(at);
  progress(`Starting ${LASTING_GUESTS} guests that write throughout`);
  const guests = await Promise.all(Array.from({ length: LASTING_GUESTS }, (_, n) => startGuest(at, `lasting-${n}`)));

  const over = new AbortController();
  const signal = options.signal ? AbortSignal.any([over.signal, options.signal]) : over.signal;
  const parts = [strikeAll(at, options, guests, tally, signal), churn(at, options, tally, signal)];
  for (const part of await Promise.allSettled(parts.map((each) => each.finally(() => over.abort())))) {
    if (part.status === "rejected") throw part.reason;
  }

  progress("Checking the ledgers, and again after killing each VMM");
  const finish = async (guest: Guest) => {
    await audit(at, guest);
    await auditAfterCrash(at, guest);
    tally.verifiedBytes += guest.ledger.acknowledgedBytes();
    await deleteVM(at, guest.vm);
  };
  await Promise.all(guests.map(finish));
  progress("Checking for leaks");
  await returnsTo(at, before);
  return tally;
}

/** Strikes come in bursts, so that some land on a recovery, with a wait for health between, so that work gets done. */
async function strikeAll(at: Installation, options: ChaosOptions, guests: Guest[], tally: Tally, over: AbortSignal) {
  const random = seeded(options.seed, "strikes");
  const isWell = await healthCheck(at);
  // A strike at nobody is skipped, so a role whose command line had changed would be spared unseen.
  for (const role of ALL_ROLES) {
    if ((await pidsOf(at, role)).length === 0) throw new Error(`no process matches the role "${role}"`);
  }
  while (tally.kills < options.kills && !over.aborted) {
    const resumptions: Promise<unknown>[] = [];
    const done: string[] = [];
    for (let left = 1 + Math.floor(random() * LONGEST_BURST); left > 0 && tally.kills < options.kills; left--) {
      const role = ALL_ROLES[Math.floor(random() * ALL_ROLES.length)] as Role;
      const which = random();
      const pauses = random() < PAUSE_SHARE;
      const length = random();
      const gap = random();
      await sleep(gap * 1000);
      if (over.aborted) break;
      const pids = await pidsOf(at, role);
      const pid = pids[Math.floor(which * pids.length)];
      if (!pid || !(await strike(at, role, pid, pauses ? "SIGSTOP" : "SIGKILL"))) continue;
      if (pauses) {
        const ms = length > 0.9 ? LONG_PAUSE_MS : length * 5000;
        resumptions.push(sleep(ms).then(() => strike(at, role, pid, "SIGCONT")));
        tally.pauses++;
        done.push(`${role} (paused ${(ms / 1000).toFixed(1)} s)`);
      } else {
        tally.kills++;
        tally.killsByRole[role] = (tally.killsByRole[role] ?? 0) + 1;
        done.push(role);
      }
    }
    await Promise.all(resumptions);
    await until("hearth to recover", isWell, PATIENCE_MS);
    await checkVmms(at, guests);
    options.progress(`${tally.kills}/${options.kills} kills: ${done.join(", ")}`);
  }
}

/** Half the VMs are deleted somewhere on their way up, and the rest after they have written for a while. */
async function churn(at: Installation, { seed, progress }: ChaosOptions, tally: Tally, over: AbortSignal) {
  const random = seeded(seed, "churn");
  while (!over.aborted) {
    const name = `passing-${tally.passingVMs}`;
    const writes = random() < 0.5;
    const lifeMs = random() * 5000;
    const guest = writes ? await startGuest(at, name) : undefined;
    const vm = guest?.vm ?? (await createVM(at, name));
    await sleep(lifeMs);
    if (guest) await audit(at, guest);
    await deleteVM(at, vm);
    tally.passingVMs++;
    tally.verifiedBytes += guest?.ledger.acknowledgedBytes() ?? 0;
    progress(`VM ${name} was ${guest ? "verified and deleted" : "deleted while starting"}`);
  }
}

/** Numbers from 0 up to 1, the same for the same seed and stream. */
function seeded(seed: number, stream: string): () => number {
  let count = 0;
  return () => createHash("sha256").update(`${seed} ${stream} ${count++}`).digest().readUInt32BE() / 2 ** 32;
}
