// The commands that forward a guest's ports, and print its log.

import { pipeline } from "node:stream/promises";
import { connect } from "../../client/index.ts";
import { isPortFree } from "../../system/ports.ts";
import { table } from "../output/table.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";

export async function forwardCommand(
  name: string,
  specs: string[],
  options: GlobalOptions & { address: string },
): Promise<void> {
  const { address } = options;
  const ports = specs.map((spec) => ({ ...parseForward(spec), address }));
  for (const { local } of ports) {
    if (local && !(await isPortFree(local, address)))
      throw new Error(`port ${local} on ${address} is in use; choose another`);
  }
  const vm = await (await connect(options)).get(name);
  const forward = await vm.forward(ports, { onError: ({ message }) => console.error(`hearth: ${message}`) });
  for (const { local, guest } of forward.ports) console.log(`Forwarding from ${address}:${local} -> ${guest}`);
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

export async function denialsCommand(name: string, options: GlobalOptions): Promise<void> {
  const denials = await (await (await connect(options)).get(name)).denials();
  if (denials.length === 0) return console.error(`VM "${name}" has been refused nothing lately.`);
  const rows = denials.map(({ to, port, protocol, secondsAgo }) => [
    port === undefined ? to : `${to}:${port}`,
    protocol,
    secondsAgo === undefined ? "" : `${secondsAgo}s ago`,
  ]);
  console.log(table([["DESTINATION", "PROTOCOL", "LAST TRIED"], ...rows]));
}
