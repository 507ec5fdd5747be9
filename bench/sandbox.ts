// Claims from a Pool, pauses and resumes, and what a paused VM costs its host.
import { setTimeout as delay } from "node:timers/promises";
import { Pools } from "../src/api/kinds.ts";
import { isCurrent, isReady } from "../src/api/meta.ts";
import { clientOf } from "../test/support/client.ts";
import type { Installation } from "../test/support/installation.ts";
import { ownMiB } from "./density.ts";
import { interleave, type Result, ratio, timed } from "./ratio.ts";
import { sum } from "./usage.ts";

const ROUNDS = Number(process.env.HEARTH_BENCH_ROUNDS ?? 11);
const AT_ONCE = 20;
const PAUSED = 100;
const SETTLE_MS = 10_000;
const BRIEF = { stopGraceSeconds: 0 };
const FORK = { ...BRIEF, fromSnapshot: "warm" };

async function takeSnapshot(h: Installation): Promise<void> {
  await h.hearth(["run", "model", "--", "true"]);
  await h.hearth(["snapshot", "model", "warm"]);
  await h.hearth(["delete", "vm", "model"]);
}

export async function benchPools(h: Installation): Promise<Result[]> {
  const hearth = await clientOf(h);
  await takeSnapshot(h);
  await h.apply({ kind: "Pool", metadata: { name: "warm" }, spec: { size: AT_ONCE, template: { spec: FORK } } });
  const refill = () => h.until(Pools, "warm", (pool) => isReady(pool) && isCurrent(pool), 600_000);

  async function firstCommands(count: number, options: object): Promise<number> {
    await refill();
    await delay(1000);
    const vms = [];
    const start = async () => {
      const vm = await hearth.run(options);
      vms.push(vm);
      await vm.exec(["true"]);
    };
    const taken = await timed(() => Promise.all(Array.from({ length: count }, start)));
    await Promise.all(vms.map((vm) => vm.delete()));
    return taken;
  }

  const cold = () => firstCommands(1, { spec: BRIEF });
  const one = await interleave("claim", ROUNDS, { claim: () => firstCommands(1, { pool: "warm" }), "cold boot": cold });
  const many = await interleave("claims", 3, {
    claims: () => firstCommands(AT_ONCE, { pool: "warm" }),
    "cold boot": cold,
  });
  return [
    ratio("Claim to first command, over a cold boot", 0.03, one.claim, one["cold boot"]),
    ratio(`The slowest of ${AT_ONCE} claims at once, over one cold boot`, 0.25, many.claims, many["cold boot"]),
  ];
}

export async function benchPause(h: Installation): Promise<Result[]> {
  const hearth = await clientOf(h);

  /** Each round has a new guest, since a resumed one rests on a file. */
  async function life(memory: string, usedMiB: number) {
    let vm = undefined as Awaited<ReturnType<typeof hearth.run>>;
    const boot = await timed(async () => {
      vm = await hearth.run({ spec: { ...BRIEF, memory } });
      await vm.exec(["true"]);
    });
    if (usedMiB > 0) await vm.exec(["sh", "-c", `yes | head -c ${usedMiB}m >/dev/shm/used`]);
    const pause = await timed(() => vm.pause());
    const resume = await timed(() => vm.resume().then(() => vm.exec(["true"])));
    await vm.delete();
    return { boot, pause, resume };
  }

  const sides = await interleave("pause", ROUNDS, {
    small: () => life("128Mi", 0).then(({ boot, pause, resume }) => ({ "cold boot": boot, "128 MiB": pause, resume })),
    // Its kernel has used about 64 MiB already.
    "1 GiB": async () => (await life("1Gi", 64)).pause,
  });
  return [
    ratio("Resume to first command, over a cold boot", 0.25, sides.resume, sides["cold boot"]),
    ratio("Pausing a 1 GiB guest that has used 128 MiB, over a 128 MiB guest", 2, sides["1 GiB"], sides["128 MiB"]),
  ];
}

export async function benchPaused(h: Installation): Promise<Result[]> {
  const hearth = await clientOf(h);
  await takeSnapshot(h);

  /** Resolves to hearth's own memory, once that many more VMs are paused. */
  async function pauseMore(count: number, spec: object): Promise<number> {
    for (let made = 0; made < count; made += 2) {
      await Promise.all([1, 2].map(async () => (await hearth.run({ spec: { ...FORK, ...spec } })).pause()));
    }
    await delay(SETTLE_MS);
    return sum(Object.values(await ownMiB(h)));
  }

  const withPort = { ports: [{ guest: 80 }] };
  const warmedUp = await pauseMore(10, withPort);
  const plain = await pauseMore(PAUSED, {});
  const published = await pauseMore(PAUSED, withPort);
  const each = (title: string, mib: number, target: number) => ({ title, value: mib / PAUSED, unit: " MiB", target });
  return [
    each(`hearth's own memory for each of ${PAUSED} paused VMs`, plain - warmedUp, 0.5),
    each("The same, with a published port", published - plain, 2),
  ];
}
