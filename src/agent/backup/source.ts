// The streams by which a backup leaves this host, and by which a VM's disks come back from one.

import { mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { assembleDisk, unpackRecord } from "../../image/backed-up-disk.ts";
import type { BackupRequest, RestoreAnswer } from "../../protocol/backup/contents.ts";
import { ByteReader, RecordWriter, readMessage, readRecords } from "../../protocol/backup/records.ts";
import type { StreamRoute } from "../../protocol/streams.ts";
import { messageOf } from "../../system/errors.ts";
import { inScratch, listFolder, removeTree } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { recordBackup } from "../../system/last-backup.ts";
import type { AgentContext } from "../context.ts";
import { takeBackCopies } from "../controllers/microvm/run/lent-copies.ts";
import { StreamError } from "../streams/authorize.ts";
import type { Source } from "../streams/source.ts";
import { sendBackup } from "./send.ts";

/** Clears away what an earlier agent was copying, in this home and in its VMMs. */
export async function endAbandonedBackups({ runs, log }: AgentContext, home: Home): Promise<void> {
  await removeTree(home.transfers);
  for (const { id } of await runs.plans()) {
    if (!(await runs.hasMarker(id, "copying"))) continue;
    await takeBackCopies(join(home.runs, id));
    runs
      .endCopies(id)
      .catch((error) => log.warn({ run: id, cause: messageOf(error) }, "a backup's copy was not ended"));
  }
}

export function backupSource(context: AgentContext, home: Home, route: StreamRoute, signal: AbortSignal): Source {
  // The caller was authorised for this namespace's Disks.
  if (route.namespace !== context.namespace) throw new StreamError(404, `host "${context.hostName}" has no such Disks`);
  const work = route.stream === "backup" ? answerBackup : receiveDisks;
  return {
    outputs: [],
    serve(connection) {
      mkdir(home.transfers, { recursive: true, mode: 0o700 })
        .then(() => work(context, home, connection, signal))
        .then(
          () => connection.end(),
          (error) => {
            if (!signal.aborted) context.log.warn({ cause: messageOf(error) }, `a ${route.stream} failed`);
            connection.destroy();
          },
        );
    },
  };
}

async function answerBackup(context: AgentContext, home: Home, connection: Duplex, signal: AbortSignal): Promise<void> {
  const request = await readMessage<BackupRequest>(new ByteReader(connection.iterator({ destroyOnReturn: false })));
  const writer = new RecordWriter(connection);
  if ("isStored" in request) await recordBackup(home, context.clock.now());
  else await sendBackup({ context, home, writer, signal }, request.groups, request.imagesHeld);
  await writer.end();
}

/** The disks get no Disk objects. A Snapshot is made from them, and then the caller hangs up. */
async function receiveDisks(_context: AgentContext, home: Home, connection: Duplex): Promise<void> {
  const reader = new ByteReader(connection);
  const writer = new RecordWriter(connection);
  const placed: string[] = [];
  try {
    const failure = await inScratch(home.transfers, async (staging) => {
      for await (const record of readRecords(reader)) await unpackRecord(record, staging);
      await mkdir(home.disks, { recursive: true });
      for (const id of await listFolder(join(staging, "disks"))) {
        await assembleDisk(home, staging, join(staging, "disks", id));
        await rename(join(staging, "disks", id), join(home.disks, id));
        placed.push(id);
      }
      return undefined;
    }).catch(messageOf);
    await writer.say({ failure } satisfies RestoreAnswer);
    // This ends when the caller hangs up.
    if (!failure) await reader.bytes(1).catch(() => {});
  } finally {
    for (const id of placed) await removeTree(join(home.disks, id));
  }
}
