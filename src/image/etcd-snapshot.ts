import { join } from "node:path";
import { TENANT_ETCD } from "../api/tenancy.ts";
import { run } from "../system/run.ts";
import { FOLDER_PARTS } from "./disk-record.ts";

/** Saves the data of the running control plane whose Disk is in `folder`. */
export async function saveEtcd(folder: string, file: string, signal: AbortSignal): Promise<void> {
  const args = [`--endpoints=${TENANT_ETCD.client}`, "--command-timeout=60s", "snapshot", "save", file];
  await run("etcdctl", args, { cwd: join(folder, FOLDER_PARTS.data), signal, endsWithCaller: true }).catch(() => {
    throw new Error("its etcd does not answer");
  });
}
