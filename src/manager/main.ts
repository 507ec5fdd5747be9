import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { STARTER } from "../api/manifests/starter.ts";
import { keyFor } from "../api/meta.ts";
import { createIfAbsent } from "../kube/client/apply.ts";
import { isKcp } from "../kube/client/discovery.ts";
import { type Connection, loadKubeconfig } from "../kube/client/kubeconfig.ts";
import { startPeriodic } from "../kube/runtime/periodic.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { type Service, startService } from "../kube/runtime/service.ts";
import { withWorkspaces } from "../kube/runtime/workspaces.ts";
import { backoffMs, sleep } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { type Home, type HomeConfig, requireHomeConfig } from "../system/home.ts";
import { startOwnWatchdog } from "../system/watchdog.ts";
import type { ManagerContext } from "./context.ts";
import { startManager } from "./manager.ts";
import { realOutside } from "./outside.ts";
import { openSecretAccess } from "./secret-access.ts";
import { startStreamTokenKeys } from "./stream-token-keys.ts";

const STARTER_EVERY_MS = 60_000;

// By default V8 lets the heap grow to four times what is live, and here what is live is every object of the fleet.
setFlagsFromString("--heap-growing-percent=30");

/** Runs the manager of a home. It resolves once started, and the process goes on. `alongside` starts work that needs no Lease. */
export async function runManager(home: Home, alongside: (runtime: Runtime, config: HomeConfig) => void): Promise<void> {
  const config = await requireHomeConfig(home);
  const connection = await loadKubeconfig(join(home.pki, "manager.kubeconfig"));
  const service = await startService("manager", connection, { port: config.ports.managerHealth });
  startOwnWatchdog();
  alongside(service.runtime, config);
  if (config.address) {
    const { startEnrollment } = await import("../enrollment/enroll.ts");
    const { certificateIssuer } = await import("../enrollment/certificate-issuer.ts");
    startEnrollment(service.runtime, await certificateIssuer(home));
  }
  // The supervisor runs one manager for a home, so a restarted one may take its Lease back at once.
  startManager(service.runtime, `home-${config.id}`, realOutside([]), (context) => report(service, context));
}

/** Runs one of the managers of an existing Kubernetes cluster or kcp workspace. */
export async function runExternalManager(
  connection: Connection,
  backupFlags: string[],
  health?: { port: number; address?: string },
): Promise<void> {
  const { startEnrollment } = await import("../enrollment/enroll.ts");
  const { tokenIssuer } = await import("../enrollment/token-issuer.ts");
  const service = await startService("manager", connection, health);
  const { transport } = service;
  const onKcp = await isOnKcp(service);
  const secretAccess = onKcp ? undefined : await openSecretAccess(service.runtime);
  const runtime = secretAccess?.runtime ?? (await withWorkspaces(service.runtime, connection));
  const identity = `${hostname()}-${process.pid}-${randomBytes(4).toString("hex")}`;
  runtime.log.info({ identity, server: connection.server }, "standing for election");
  startManager(runtime, identity, realOutside(backupFlags), (context) => {
    report(service, context);
    secretAccess?.start(context);
    startStreamTokenKeys(context);
    startEnrollment(context, tokenIssuer(transport));
    // Printed manifests can't hold the starter image, since its kind is not yet served when they are applied.
    startPeriodic(context, { name: "starter image", firstMs: 0, everyMs: STARTER_EVERY_MS }, async () => {
      if (!context.images.get(keyFor(STARTER.metadata.name))) await createIfAbsent(transport, STARTER);
    });
  });
}

/**
 * On kcp the manager also serves the workspaces that bind the export. It must know before it starts, so this retries
 * until the server answers.
 */
async function isOnKcp({ runtime, transport }: Service): Promise<boolean> {
  for (let failures = 1; ; failures++) {
    try {
      return await isKcp(transport);
    } catch (error) {
      if (failures === 1) runtime.log.warn({ cause: messageOf(error) }, "waiting for the API server");
      await sleep(runtime.clock, backoffMs(failures, 100, 2000));
    }
  }
}

function report({ countObjects, setReady }: Service, context: ManagerContext): void {
  countObjects([context.vms, context.volumes, context.images, context.clusters, context.claims, context.rentals]);
  setReady(true);
  context.signal.addEventListener("abort", () => setReady(false));
}
