// What a backup costs: time beside restic alone, space for a change, the guest's freeze, and memory.
import { randomBytes } from "node:crypto";
import { watch } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { diskID } from "../src/api/host-names.ts";
import { Volumes } from "../src/api/kinds.ts";
import { isReady } from "../src/api/meta.ts";
import { diskName } from "../src/api/names.ts";
import { DATA_FILE } from "../src/image/disk-record.ts";
import { listFolder, removeTree } from "../src/system/files.ts";
import { MIB } from "../src/system/quantity.ts";
import { requireProgram } from "../src/system/run.ts";
import { clientOf } from "../test/support/client.ts";
import { succeed } from "../test/support/command.ts";
import type { Installation } from "../test/support/installation.ts";
import { interleave, type Result, ratio, timed } from "./ratio.ts";
import { peakMiB } from "./usage.ts";

const ROUNDS = 3;
const SMALL_MIB = 512;
const LARGE_MIB = 2048;
const CHANGED_MIB = 21;
const BRIEF = { stopGraceSeconds: 0 };
const WITH_PASSWORD = { env: { RESTIC_PASSWORD: "bench" } };

/** Starts the VM "db" with a Volume full of random bytes, and resolves to that Volume's file. */
async function startWithVolume(h: Installation, sizeMiB: number): Promise<string> {
  await h.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: `${sizeMiB}Mi` } });
  const path = join(h.home.disks, diskID(diskName(await h.until(Volumes, "data", isReady))), DATA_FILE);
  // An emulated guest would take minutes to fill it.
  const file = await open(path, "r+");
  for (let mib = 0; mib < sizeMiB; mib++) await file.write(randomBytes(MIB));
  await file.sync();
  await file.close();
  await (await clientOf(h)).run({ name: "db", spec: { ...BRIEF, volumes: ["data"] } });
  return path;
}

/** The peaks of the command and the agent together, for a backup to a file. */
async function memoryMiB(h: Installation): Promise<number> {
  const file = join(h.folder, "backup");
  const { child, ended } = h.begin(["backup", file]);
  let commandMiB = 0;
  const sampling = setInterval(async () => {
    commandMiB = Math.max(await peakMiB(child.pid), commandMiB);
  }, 50);
  const { status, stderr } = await ended.finally(() => clearInterval(sampling));
  if (status !== 0) throw new Error(stderr);
  await removeTree(file);
  return commandMiB + (await peakMiB(await h.pidOf("agent")));
}

/** The agent makes the run's marker "saving" before it freezes the guest, and removes it after the thaw. */
async function withFreezeMs(h: Installation, work: () => Promise<number>) {
  const [run] = await listFolder(h.home.runs);
  const times: number[] = [];
  const watcher = watch(join(h.home.runs, run), (_event, name) => name === "saving" && times.push(performance.now()));
  const hearth = await work().finally(() => watcher.close());
  return { hearth, frozen: times.at(-1) - times[0] };
}

async function benchChanges(h: Installation, repository: string): Promise<Result[]> {
  const storedMiB = async () => Number.parseInt(await succeed(["du", "-sb", repository]), 10) / MIB;
  const backUp = () => h.hearth(["backup", "--repo", repository], WITH_PASSWORD);
  await backUp();
  const first = await storedMiB();
  const results: Result[] = [];
  for (const places of [1, CHANGED_MIB]) {
    const step = Math.floor(LARGE_MIB / (places + 1));
    const write = `dd if=/dev/urandom of=/dev/disk/by-id/virtio-data bs=1M count=${CHANGED_MIB / places} conv=fsync`;
    await h.sh("db", `for place in $(seq ${places}); do ${write} seek=$((place * ${step})); done`);
    const before = await storedMiB();
    await backUp();
    const added = (await storedMiB()) - before;
    results.push({
      title: `Stored after 1% of a 2 GiB disk changed in ${places} place(s), over the first backup`,
      value: (100 * added) / first,
      unit: "%",
      target: 3,
      detail: `${Math.round(added)} and ${Math.round(first)} MiB`,
    });
  }
  return results;
}

export async function benchBackup(h: Installation): Promise<Result[]> {
  const client = await clientOf(h);
  await startWithVolume(h, SMALL_MIB);
  const small = await memoryMiB(h);
  await h.hearth(["delete", "vm", "db"]);
  await h.hearth(["delete", "volume", "data"]);
  const data = await startWithVolume(h, LARGE_MIB);
  const large = await memoryMiB(h);

  const repository = join(h.folder, "repository");
  const intoEmpty = (work: () => Promise<unknown>) => timed(work).finally(() => removeTree(repository));
  const restic = (...args: string[]) =>
    succeed([requireProgram("restic"), `--repo=${repository}`, "--no-cache", ...args], WITH_PASSWORD);
  const sides = await interleave("backup", ROUNDS, {
    hearth: () => withFreezeMs(h, () => intoEmpty(() => h.hearth(["backup", "--repo", repository], WITH_PASSWORD))),
    restic: () => intoEmpty(() => restic("init").then(() => restic("backup", data))),
    async "cold boot"() {
      const startedAt = performance.now();
      const vm = await client.run({ spec: BRIEF });
      await vm.exec(["true"]);
      const taken = performance.now() - startedAt;
      await vm.delete();
      return taken;
    },
  });
  return [
    ratio("A first backup of a 2 GiB disk, over restic on its file", 1.5, sides.hearth, sides.restic),
    ratio("The guest's freeze, over a cold boot", 0.1, sides.frozen, sides["cold boot"]),
    ...(await benchChanges(h, repository)),
    {
      title: `Peak memory for a disk of ${LARGE_MIB} MiB, over one of ${SMALL_MIB}`,
      value: large / small,
      unit: "x",
      target: 1.1,
      detail: `${Math.round(large)} and ${Math.round(small)} MiB, for the command and the agent`,
    },
  ];
}
