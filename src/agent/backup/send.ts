// Sends this host's part of a backup. Each group of Disks is copied, sent and removed before the next, so the host needs
// free space for only the largest.

import { readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { isDeleting, keyFor } from "../../api/meta.ts";
import { type BackupNotice, HOST_FILE, hostPath, imagePath, type JoinedHost } from "../../protocol/backup/contents.ts";
import type { RecordWriter } from "../../protocol/backup/records.ts";
import { sleep } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { inScratch, listFolder } from "../../system/files.ts";
import { type Home, requireHomeConfig } from "../../system/home.ts";
import { oneAtATime } from "../../system/serial.ts";
import type { RunPlan } from "../../vmm/run-plan.ts";
import type { AgentContext } from "../context.ts";
import { planHolding } from "../controllers/disk/holder.ts";
import { type Captured, CaptureRefused, capture } from "./capture.ts";

/** A guest that is starting, stopping or being saved can be copied a little later. */
const PATIENCE_MS = 90_000;
const RETRY_MS = 500;
const REPORT_EVERY_MS = 1000;

/** Two backups would end each other's copies. */
const serially = oneAtATime();

export interface Sending {
  context: AgentContext;
  home: Home;
  writer: RecordWriter;
  signal: AbortSignal;
}

export async function sendBackup(sending: Sending, groups: string[][], imagesHeld: string[]): Promise<void> {
  const { context, home, writer } = sending;
  const images = new Set(imagesHeld);
  const pending = new Set(groups.flat());
  await sendIdentity(sending);

  /** The Disks that a guest has open go together, whatever the objects said when the backup began. */
  async function companionsOf(name: string, group: string[]): Promise<{ names: string[]; plan?: RunPlan }> {
    const plan = await planHolding(context, name);
    if (plan) return { names: plan.disks.filter((disk) => pending.has(disk)), plan };
    const names: string[] = [];
    for (const disk of group) if (pending.has(disk) && !(await planHolding(context, disk))) names.push(disk);
    return { names };
  }

  /** Resolves to why the Disk could not be copied, if it could not. A failure to send is the end of the backup. */
  function attempt(name: string, group: string[]): Promise<{ names: string[]; error?: unknown }> {
    return inScratch(home.transfers, async (into) => {
      const { names, plan } = await companionsOf(name, group);
      const outcome = await whileReporting(sending, (progress) =>
        serially(() => capture({ ...sending, into, progress }, names, plan)),
      ).then(
        (captured) => ({ captured }),
        (error: unknown) => ({ error }),
      );
      if ("error" in outcome) return { names, error: outcome.error };
      await sendFolder(sending, into, outcome.captured, images);
      if (outcome.captured.isUnfrozen) await writer.say({ unfrozen: names } satisfies BackupNotice);
      return { names };
    });
  }

  async function sendWithCompanions(name: string, group: string[]): Promise<void> {
    let deadlineMs: number | undefined;
    while (pending.has(name) && !hasGone(context, name)) {
      const { names, error } = await attempt(name, group);
      sending.signal.throwIfAborted();
      deadlineMs ??= context.clock.uptimeMs() + PATIENCE_MS;
      const isOver = !error || error instanceof CaptureRefused || context.clock.uptimeMs() > deadlineMs;
      if (!isOver) {
        await writer.say({ progress: `waiting, since ${messageOf(error)}` } satisfies BackupNotice);
        await sleep(context.clock, RETRY_MS, sending.signal);
        continue;
      }
      for (const each of names) pending.delete(each);
      if (error) await writer.say({ failed: { disks: names, cause: messageOf(error) } } satisfies BackupNotice);
    }
    // The client can tell whether it was deleted, or has moved to another host.
    if (pending.delete(name))
      await writer.say({ failed: { disks: [name], cause: "it left its host meanwhile" } } satisfies BackupNotice);
  }

  for (const group of groups) for (const name of group) await sendWithCompanions(name, group);
}

function hasGone({ disks, namespace }: AgentContext, name: string): boolean {
  const disk = disks.get(keyFor(name, namespace));
  return !disk || isDeleting(disk);
}

/** The first host's keys are the authority's, which no stream carries. */
async function sendIdentity({ context, home, writer }: Sending): Promise<void> {
  const { joined, address, external, kubeconfig } = await requireHomeConfig(home);
  if (!joined) return;
  const own = hostPath(context.hostName);
  await writer.addJson(`${own}/${HOST_FILE}`, { address, external, kubeconfig } satisfies JoinedHost);
  for (const file of (await listFolder(home.pki)).filter((name) => !name.includes(".partial-")))
    await writer.addFile(`${own}/pki/${file}`, join(home.pki, file));
}

/** Says every second how far the work has come, which also shows the client that this host is still there. */
async function whileReporting<T>(
  { writer }: Sending,
  work: (progress: (step: string) => void) => Promise<T>,
): Promise<T> {
  let progress = "copying";
  const inTurn = oneAtATime();
  const report = (): void => void inTurn(() => writer.say({ progress } satisfies BackupNotice)).catch(() => {});
  const timer = setInterval(report, REPORT_EVERY_MS);
  try {
    return await work((step) => {
      progress = step;
    });
  } finally {
    clearInterval(timer);
    await inTurn(async () => {});
  }
}

async function sendFolder(
  { context, writer }: Sending,
  folder: string,
  { images }: Captured,
  sent: Set<string>,
): Promise<void> {
  for (const { file, sha256 } of images) {
    if (!sent.has(sha256)) await writer.addFile(imagePath(sha256), file);
    sent.add(sha256);
  }
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  for (const file of files.filter((each) => !images.some((image) => image.file === each)).sort())
    await writer.addFile(`${hostPath(context.hostName)}/${relative(folder, file)}`, file);
}
