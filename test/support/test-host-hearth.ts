// This checkout's build of hearth, installed in a test host.

import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { setup } from "../../src/cache/setup.ts";
import type { Api } from "../../src/kube/client/api.ts";
import { createHttpApi } from "../../src/kube/client/http-api.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { createTransport } from "../../src/kube/client/transport.ts";
import { namelessFile, pathOf } from "../../src/system/files.ts";
import { nativePath } from "../../src/system/native.ts";
import type { TestHost } from "./test-host.ts";
import { sharedCache } from "./test-host-guest.ts";
import type { ExecResult } from "./test-host-qemu.ts";

const DIST = fileURLToPath(new URL("../../dist", import.meta.url));
export const HOSTED_CACHE = "/var/cache/hearth";
const POSTMORTEM = `ps --ppid 2 -N -o pid,stat,time,wchan,args --sort=-time | cut -c1-120 | head -n 25
  dmesg | tail -n 15; tail -n 3 /var/lib/hearth/logs/* | cut -c1-300`;

export interface HostedHearth {
  /** The path of the boot kit in the test host. */
  kit: string;
  /** Runs hearth as root, and resolves to its stdout. Rejects unless it exits with 0. */
  hearth(args: string[], input?: string): Promise<string>;
  /** Runs hearth, whatever comes of it. */
  attempt(args: string[], input?: string): Promise<ExecResult>;
  /** Its API server during this boot. Each kubectl would cost the emulated machine seconds. */
  api(): Promise<Api>;
}

/** Runs a command in the test host, and resolves to its stdout. Rejects unless it exits with 0. */
export async function succeedIn(host: TestHost, argv: string[], input?: string): Promise<string> {
  const { exitCode, stdout, stderr } = await host.exec(argv, input);
  if (exitCode === 0) return stdout;
  const state = await host.exec(["sh", "-c", POSTMORTEM]);
  throw new Error(`${argv.join(" ")} exited with ${exitCode}:\n${stdout}${stderr}\n${state.stdout}`);
}

/**
 * Puts `hearth` on the test host's PATH, with a warm cache, and flushes both to its disk. It does
 * not run `hearth up`. The home is /var/lib/hearth. `settings` are set for every hearth command.
 */
export async function installHearth(host: TestHost, settings: Record<string, string> = {}): Promise<HostedHearth> {
  const { kit, native } = await setup(sharedCache, () => {});
  const hostedKit = join(HOSTED_CACHE, "kits", basename(kit));
  await host.copyIn(DIST, "/opt/hearth");
  await host.copyIn(kit, hostedKit);
  await host.copyIn(dirname(native), dirname(nativePath(HOSTED_CACHE)));
  // Probing takes an emulated machine many seconds.
  const environment = Object.entries({ HEARTH_ACCELERATOR: "kvm", HEARTH_WATCHDOG_SECONDS: "0", ...settings }).map(
    ([k, v]) => `${k}='${v}'`,
  );
  const command = `#!/bin/sh\nexec env ${environment.join(" ")} /usr/local/bin/node /opt/hearth/hearth.js "$@"\n`;
  await succeedIn(host, ["sh", "-c", 'cat >"$0" && chmod 755 "$0" && sync', "/usr/local/bin/hearth"], command);
  return {
    kit: hostedKit,
    hearth: (args, input) => succeedIn(host, ["hearth", ...args], input),
    attempt: (args, input) => host.exec(["hearth", ...args], input),
    api: () => apiOf(host),
  };
}

async function apiOf(host: TestHost): Promise<Api> {
  const kubeconfig = await namelessFile(tmpdir(), await succeedIn(host, ["cat", "/var/lib/hearth/kubeconfig"]));
  const connection = await loadKubeconfig(pathOf(kubeconfig)).finally(() => kubeconfig.close());
  const port = await host.forward(Number(new URL(connection.server).port));
  const transport = createTransport({ ...connection, server: `https://127.0.0.1:${port}` });
  return createHttpApi({ ...transport, json: (call) => transport.json({ ...call, silenceLimitMs: 300_000 }) });
}
