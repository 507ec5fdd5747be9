import type { Vmm } from "../api/guest.ts";
import { connect, type VirtualMachineSpec } from "../client/index.ts";
import { isApiError } from "../kube/api.ts";
import { type GlobalOptions, UsageError } from "./usage.ts";
import { waitOn } from "./waiting.ts";

interface RunOptions extends GlobalOptions, Pick<VirtualMachineSpec, "image" | "cpus" | "memory" | "disk" | "egress"> {
  vmm?: Vmm;
  host?: string;
  publish?: string[];
  ttl?: number;
  rm?: boolean;
  tty?: boolean;
  timeout: number;
}

export async function runCommand(name: string, options: RunOptions, command: string[]): Promise<void> {
  const { image, cpus, memory, disk, vmm, egress, rm, timeout } = options;
  const spec: VirtualMachineSpec = {
    ...{ image, cpus, memory, disk, vmm, egress, hostName: options.host, ttlSeconds: options.ttl },
    ports: options.publish?.map(parsePublished),
    // Nothing of it is kept, so there is nothing for the guest to save.
    stopGraceSeconds: rm ? 0 : undefined,
  };
  const hearth = await connect(options);
  const vm = await hearth.create({ name, spec, ephemeral: rm }).catch((error) => {
    if (!isApiError(error, "AlreadyExists")) throw error;
    throw new Error(`VM "${name}" already exists; use "hearth ssh ${name}", or "hearth delete vm ${name}" first`);
  });
  try {
    await waitOn(name, timeout, (wait) => vm.waitUntilReady(wait));
    if (command.length > 0 || rm) process.exitCode = await vm.attach(command, options);
    else console.log(`VM "${name}" is ready. Try: hearth ssh ${name}`);
  } finally {
    if (rm) await waitOn(name, timeout, (wait) => vm.delete(wait));
  }
}

function parsePublished(text: string): NonNullable<VirtualMachineSpec["ports"]>[number] {
  const [, address, host, guest, protocol = "tcp"] =
    /^(?:(?:([\d.]+):)?(\d*):)?(\d+)(?:\/(tcp|udp))?$/i.exec(text) ?? [];
  if (!guest) throw new UsageError(`--publish takes [ADDRESS:]HOST:GUEST[/udp], such as 8080:80, but got "${text}"`);
  return {
    address,
    host: host ? Number(host) : undefined,
    guest: Number(guest),
    protocol: /udp/i.test(protocol) ? "UDP" : "TCP",
  };
}

export async function changeCommand(
  change: "start" | "stop" | "restart",
  name: string,
  options: GlobalOptions & { timeout: number },
): Promise<void> {
  const vm = await (await connect(options)).get(name);
  await waitOn(name, options.timeout, (wait) => vm[change](wait));
  console.log(`VM "${name}" is ${change === "stop" ? "stopped" : "ready"}.`);
}
