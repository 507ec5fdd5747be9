// Serves each VM's use to Prometheus. Unlike the health port's metrics these name VMs, so they are served only on request.

import { once } from "node:events";
import { statfs } from "node:fs/promises";
import { createServer } from "node:http";
import { Counter, Gauge, Registry } from "prom-client";
import { isPausedPeer } from "../api/health.ts";
import { parentOf } from "../api/names.ts";
import type { Usage } from "../protocol/streams.ts";
import { messageOf } from "../system/errors.ts";
import type { Endpoint, Home } from "../system/home.ts";
import { lastBackupAt } from "../system/last-backup.ts";
import type { AgentContext } from "./context.ts";
import { usageOf } from "./usage.ts";

type Reading = Exclude<keyof Usage, "run" | "uptimeMs">;

/** A name that ends in _total is a counter, which starts again with each VMM. */
const VM_METRICS: { name: string; reading: Reading; help: string }[] = [
  { name: "cpu_seconds_total", reading: "cpuSeconds", help: "CPU time of the VM's VMM." },
  { name: "memory_resident_bytes", reading: "residentBytes", help: "Resident memory of the VM's VMM." },
  { name: "disk_read_bytes_total", reading: "diskReadBytes", help: "Bytes read from the host's storage." },
  { name: "disk_written_bytes_total", reading: "diskWrittenBytes", help: "Bytes written to the host's storage." },
  { name: "disk_used_bytes", reading: "diskUsedBytes", help: "Space that the VM's disks take on the host." },
  { name: "network_received_bytes_total", reading: "receivedBytes", help: "Bytes that the guest received." },
  { name: "network_sent_bytes_total", reading: "sentBytes", help: "Bytes that the guest sent." },
];

export async function serveMetrics(context: AgentContext, home: Home, { address, port }: Endpoint): Promise<void> {
  const server = createServer(async ({ url }, response) => {
    if (url?.split("?")[0] !== "/metrics") return void response.writeHead(404).end();
    try {
      const registry = await collect(context, home);
      const text = await registry.metrics();
      response.writeHead(200, { "content-type": registry.contentType }).end(text);
    } catch (error) {
      context.log.warn({ cause: messageOf(error) }, "the metrics could not be read");
      response.writeHead(500).end();
    }
  });
  // The guests need their agent more than anyone needs this.
  await once(server.listen({ host: address, port, signal: context.signal }), "listening").catch((error) =>
    context.log.warn({ cause: messageOf(error) }, "the metrics are not served"),
  );
}

async function collect(context: AgentContext, home: Home): Promise<Registry> {
  const registry = new Registry();
  registry.setDefaultLabels({ host: context.hostName });
  const registers = [registry];
  const metrics = VM_METRICS.map(({ name, reading, help }) => {
    const options = { name: `hearth_vm_${name}`, help, labelNames: ["workspace", "namespace", "vm"], registers };
    return { reading, metric: name.endsWith("_total") ? new Counter(options) : new Gauge(options) };
  });
  for (const microVM of context.microVMs.list()) {
    const key = parentOf(microVM)?.key;
    const usage = key && !isPausedPeer(microVM) && (await usageOf(context, home, microVM));
    if (!usage) continue;
    const labels = { ...(key.workspace && { workspace: key.workspace }), namespace: key.namespace, vm: key.name };
    for (const { reading, metric } of metrics) {
      const value = usage[reading];
      if (value !== undefined) metric.inc(labels, value);
    }
  }
  const { bavail, bsize } = await statfs(home.root);
  const help = "Free space on the filesystem that holds the disks.";
  new Gauge({ name: "hearth_host_disk_free_bytes", help, registers }).set(bavail * bsize);
  const backedUp = await lastBackupAt(home);
  if (backedUp) {
    const options = {
      name: "hearth_backup_age_seconds",
      help: "Time since a backup last held all of this host's data.",
    };
    new Gauge({ ...options, registers }).set((context.clock.now() - backedUp.getTime()) / 1000);
  }
  return registry;
}
