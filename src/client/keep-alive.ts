// Keeps changing an ephemeral VM's keep-alive annotation. The manager deletes the VM once that stops changing.
import { Worker } from "node:worker_threads";
import { VirtualMachines } from "../api/kinds.ts";
import { type Key, keyOf } from "../api/meta.ts";
import { ANNOTATIONS } from "../api/names.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { type Api, isApiError } from "../kube/client/api.ts";
import type { Connection } from "../kube/client/kubeconfig.ts";
import { assetPath } from "../system/assets.ts";
import type { Session } from "./session.ts";

const EVERY_MS = 2000;

export interface Beating {
  connection: Connection;
  key: Key;
  uid: string;
}

/** The timer stops by itself once the VM is gone. */
export function beat(api: Api, { key, uid }: Beating): NodeJS.Timeout {
  let beats = 0;
  const timer = setInterval(() => {
    const metadata = { uid, annotations: { [ANNOTATIONS.keepAlive]: `${++beats}` } };
    // A missed beat is made up for by the next.
    api
      .patch(VirtualMachines, key, { metadata })
      .catch((error) => isApiError(error, "NotFound") && clearInterval(timer));
  }, EVERY_MS);
  return timer;
}

/** Beats from a thread, so that a caller who blocks, as in execSync, keeps the VM. Returns a function that ends it. */
export function keepAlive({ api, connection }: Session, vm: VirtualMachine): () => void {
  const beating: Beating = { connection, key: keyOf(vm), uid: vm.metadata.uid };
  let fallback: NodeJS.Timeout | undefined;
  const worker = new Worker(assetPath("keep-alive.js"), { workerData: beating, execArgv: [] });
  // A bundler may have left the thread's file behind.
  worker.on("error", () => {
    fallback = beat(api, beating).unref();
  });
  worker.unref();
  return () => {
    clearInterval(fallback);
    void worker.terminate();
  };
}
