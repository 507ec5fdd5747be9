// The longest gap between answers to ping during a live migration, beside the same migration driven by hand.
import { setTimeout as sleep } from "node:timers/promises";
import { isRoot } from "../src/system/home.ts";
import { ensurePackages } from "../test/support/apt.ts";
import { type Fleet, startFleet } from "../test/support/fleet-wiring.ts";
import { until } from "../test/support/wait.ts";
import { startBareGuest } from "./bare-migration.ts";
import { compare, type Result } from "./ratio.ts";

/** Long enough to take in the clearing away of the source. */
const AFTERWARDS_MS = 1500;

async function longestGap({ a }: Fleet, address: string, migrate: () => Promise<unknown>): Promise<number> {
  const { child, output, ended } = a.beginInside(["stdbuf", "-oL", "ping", "-D", "-n", "-i", "0.005", address]);
  const answers = () => [...output.stdout.matchAll(/^\[([\d.]+)\] \d+ bytes/gm)].map(([, seconds]) => seconds * 1000);
  try {
    await until("an answer to ping", () => answers().length > 0);
    await migrate();
    await sleep(AFTERWARDS_MS);
    const over = Date.now();
    await until("an answer after the migration", () => answers().at(-1) > over);
  } finally {
    child.kill();
    await ended;
  }
  return Math.max(...answers().map((at, index, all) => at - (all[index - 1] ?? at)));
}

export async function benchMigrate(): Promise<Result[]> {
  if (!isRoot()) return "SKIPPED: the migration benchmark needs root";
  await ensurePackages({ "iputils-ping": "ping" });
  const fleet = await startFleet();
  let bare: Awaited<ReturnType<typeof startBareGuest>>;
  try {
    const { a } = fleet;
    bare = await startBareGuest(fleet);
    await a.apply({ kind: "Network", metadata: { name: "lab" }, spec: { cidr: "10.77.0.0/24" } });
    await a.hearth(["run", "timed", "--network", "lab", "--host", "b"]);
    const { ip } = (await fleet.runOf("timed")).status;
    let moves = 0;
    return await compare("Migration's ping gap, over one by hand", 31, 1.5, {
      hearth: () => longestGap(fleet, ip, () => a.hearth(["migrate", "timed", "--to", moves++ % 2 ? "b" : "c"])),
      "by hand": () => longestGap(fleet, bare.address, bare.migrate),
    });
  } finally {
    await bare?.stop();
    await fleet.destroy();
  }
}
