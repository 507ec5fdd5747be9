// The commands that reach into a guest.
import { pipeline } from "node:stream/promises";
import { connect } from "../../client/index.ts";
import { isPortFree, pickPort } from "../../system/ports.ts";
import { formatBytes, MIB } from "../../system/quantity.ts";
import { interruptible } from "../interrupt.ts";
import { withProgress } from "../output/progress.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { waitOn } from "../waiting.ts";

export async function sshCommand(
  name: string,
  options: GlobalOptions & { tty?: boolean; timeout: number },
  command: string[],
): Promise<void> {
  const vm = await (await connect(options)).get(name);
  await waitOn(name, options.timeout, (wait) => vm.waitUntilReady(wait));
  process.exitCode = await vm.attach(command, options);
}

export async function copyCommand(from: string, to: string, options: GlobalOptions): Promise<void> {
  const [source, target] = [from, to].map((side) => /^(?:root@)?([a-z0-9][a-z0-9.-]*):(.*)$/s.exec(side));
  const [, name, path = ""] = source ?? target ?? [];
  if (!name || (source && target))
    throw new UsageError("exactly one side must be NAME:PATH; write a local name with a colon as ./NAME");
  const vm = await (await connect(options)).get(name);
  await withProgress((progress) => {
    const onProgress = (bytes: number): void => void (bytes >= MIB && progress(`Copied ${formatBytes(bytes)}`));
    if (!source) return vm.upload(from, path, { onProgress });
    return interruptible((signal) => vm.download(path, to, { onProgress, signal }));
  });
}

export async function forwardCommand(
  name: string,
  specs: string[],
  options: GlobalOptions & { address: string },
): Promise<void> {
  const { address } = options;
  const taken = new Set<number>();
  const ports = [];
  for (const { local, guest } of specs.map(parseForward)) {
    if (local && !(await isPortFree(local, address)))
      throw new Error(`port ${local} on ${address} is in use; choose another`);
    ports.push({ address, guest, local: local || (await pickPort(taken, address)) });
  }
  const forward = await (await (await connect(options)).get(name)).forward(ports);
  for (const { local, guest } of ports) console.log(`Forwarding from ${address}:${local} -> ${guest}`);
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, forward.close);
  await forward.ended;
}

/** A local port of 0 means any. */
function parseForward(text: string): { local: number; guest: number } {
  const [, first, last] = /^(?:(\d*):)?(\d+)$/.exec(text) ?? [];
  const local = Number(first ?? last);
  const guest = Number(last);
  if (local <= 65535 && guest >= 1 && guest <= 65535) return { local, guest };
  throw new UsageError(`"${text}" is not LOCAL:GUEST, :GUEST or PORT, with ports from 1 to 65535`);
}

export async function logsCommand(target: string, options: GlobalOptions & { follow?: boolean }): Promise<void> {
  const [, kind = "vm", name] = /^(?:(vm|virtualmachine|process|hp|hostprocess)\/)?([^/]+)$/.exec(target) ?? [];
  if (!name) throw new UsageError(`"${target}" is neither a VM's name nor process/NAME`);
  const hearth = await connect(options);
  const logs = kind.startsWith("v")
    ? await (await hearth.get(name)).logs(options)
    : await hearth.processLogs(name, options);
  await pipeline(logs, process.stdout, { end: false }).catch(() => {
    throw new Error("the connection to the agent broke; run the command again");
  });
}
