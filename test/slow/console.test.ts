import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { isReady } from "../../src/api/meta.ts";
import { MIB } from "../../src/system/quantity.ts";
import { run } from "../../src/system/run.ts";
import type { Running } from "../support/command.ts";
import { pidOf } from "../support/host-processes.ts";
import { machines } from "../support/machines.ts";
import { boot, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const vms = machines(() => h);
const MINUTE_MS = 60_000;
/** By default, longer than every timeout of the stream server and its client. */
const IDLE_MS = Number(process.env.HEARTH_TEST_IDLE_SECONDS ?? 65) * 1000;
const noise = (bytes: number) => `yes ${"x".repeat(99)} | head -c ${bytes}`;

beforeAll(() => boot(h, { idle: {}, loud: {} }));

async function attach(name: string): Promise<Running> {
  const client = h.begin(["console", name]);
  await until("a prompt", () => client.output.stdout.includes("# "));
  return client;
}

async function leave(...clients: Running[]): Promise<void> {
  for (const { child } of clients) child.kill("SIGKILL");
  await Promise.all(clients.map(({ ended }) => ended));
}

test.concurrent(
  "two clients of a console stay open while idle, and each sees what the other types",
  async () => {
    const clients = [await attach("idle"), await attach("idle")];
    try {
      await sleep(IDLE_MS);
      for (const [index, { child }] of clients.entries()) {
        child.stdin.write(`echo $((40 + ${index}))st\n`);
        await until("both to see it", () => clients.every(({ output }) => output.stdout.includes(`4${index}st`)));
      }
    } finally {
      await leave(...clients);
    }
  },
  IDLE_MS + 10 * MINUTE_MS,
);

test.concurrent("50 MB of output with one client not reading stalls no guest, and memory and log stay bounded", async () => {
  const agent = await h.pidOf("agent");
  const agentBytes = async () =>
    1024 * Number(/VmRSS:\s+(\d+)/.exec(await readFile(`/proc/${agent}/status`, "utf8"))?.[1]);
  const reader = await attach("loud");
  const stuck = await attach("loud");
  try {
    stuck.child.kill("SIGSTOP");
    const before = await agentBytes();
    // Kept short, so that looking for the end costs little.
    reader.child.stdout.on("data", () => Object.assign(reader.output, { stdout: reader.output.stdout.slice(-1000) }));
    // An emulated serial port would need half an hour, so the bulk goes straight into the VMM's end of the pipe.
    const vmm = pidOf(await vms.runOf(await vms.when("loud", isReady)));
    await run("sh", ["-c", `${noise(50_000_000)} >/proc/${vmm}/fd/1`]);
    reader.child.stdin.write(`${noise(200_000)}; echo $((6 * 7))nd\n`);
    await until("the end of the output", () => reader.output.stdout.includes("42nd"), 10 * MINUTE_MS);
    expect((await agentBytes()) - before).toBeLessThan(40 * MIB);
    const logs = (await readdir(h.home.disks, { recursive: true })).filter((path) => path.includes("console.log"));
    const sizes = await Promise.all(logs.map(async (path) => (await stat(join(h.home.disks, path))).size));
    expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(10 * MIB);
    stuck.child.kill("SIGCONT");
    await until("the stuck client to catch up", () => stuck.output.stdout.includes("42nd"));
  } finally {
    await leave(reader, stuck);
  }
});
