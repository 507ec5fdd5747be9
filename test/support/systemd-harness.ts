import { randomBytes } from "node:crypto";
import { join } from "node:path";
import type { Backend } from "../../src/supervisor/supervisor.ts";
import { type HostHarness, REAL_PROGRAMS, shell } from "../contract/supervisor.ts";
import type { Account, SystemdHost } from "./systemd.ts";
import { type RemoteSupervisor, remoteSupervisor } from "./systemd-remote.ts";

export interface RemoteHarness extends HostHarness {
  supervisor: RemoteSupervisor;
}

/** A new installation inside `host`. With `odd`, its folder's name holds what systemd would expand or garble. */
export async function harnessIn(
  host: SystemdHost,
  visitor: string,
  account: Account,
  backend: Backend,
  odd: boolean,
): Promise<RemoteHarness> {
  const prefix = `hearth-${randomBytes(4).toString("hex")}-`;
  const scratch = join(host.shared, `${prefix}scratch`);
  const folder = join(scratch, odd ? `units $HOME %n "é\\` : "units");
  await host.run(account, "mkdir", scratch);
  const open = () => remoteSupervisor(host.command(account, ["node", visitor]), backend, { folder, prefix });
  const harness: RemoteHarness = {
    supervisor: open(),
    prefix,
    scratch,
    folder,
    programs: REAL_PROGRAMS,
    sh: (script, ...args) => host.run("root", ...shell(script, ...args)),
    kill: async (pid, signal) => void (await host.run("root", "kill", `-${signal}`, `${pid}`)),
    dismantle: () => harness.supervisor.call("dismantle"),
    async whileClosed(work) {
      await harness.supervisor.end();
      await work().finally(() => {
        harness.supervisor = open();
      });
    },
  };
  return harness;
}
