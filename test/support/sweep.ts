import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { exists } from "../../src/system/files.ts";
import type { Installation } from "./installation.ts";
import { until } from "./wait.ts";

/** Waits until the agent has begun another sweep, which it shows by collecting an asset that nothing uses. */
export async function awaitSweep({ home }: Installation): Promise<void> {
  const bait = join(home.assets, "f".repeat(64));
  await mkdir(home.assets, { recursive: true });
  await writeFile(bait, "");
  await until("a sweep", async () => !(await exists(bait)), 180_000);
}
