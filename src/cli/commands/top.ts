import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import { VirtualMachines } from "../../api/kinds.ts";
import { connect, type Vm } from "../../client/index.ts";
import type { Usage } from "../../protocol/streams.ts";
import { messageOf } from "../../system/errors.ts";
import { roughBytes } from "../../system/quantity.ts";
import { withProgress } from "../output/progress.ts";
import { table } from "../output/table.ts";
import { EXIT, type GlobalOptions } from "../usage.ts";

const SAMPLE_MS = 1000;
const AT_ONCE = 32;
const HEADINGS = ["NAME", "HOST", "CPU", "MEMORY", "DISK", "READ/S", "WRITTEN/S", "RECEIVED/S", "SENT/S"];

interface Sample {
  vm: Vm;
  first: Usage;
  last: Usage;
}

type Count = Exclude<keyof Usage, "run">;

/** The busiest come first. A VM that can't be read is named, and the others are still shown. */
export async function topCommand(options: GlobalOptions & { allNamespaces?: boolean }): Promise<void> {
  const hearth = await connect(options);
  const { items } = await hearth.api.list(
    VirtualMachines,
    options.allNamespaces ? {} : { namespace: hearth.namespace },
  );
  const running = items.filter(({ status }) => status?.phase === "Running" || status?.phase === "Migrating");
  if (running.length === 0) return console.error("No VM is running.");
  const limit = pLimit(AT_ONCE);
  const failures: string[] = [];
  let done = 0;

  async function sample(vm: Vm): Promise<Sample[]> {
    try {
      const first = await limit(() => vm.usage());
      await delay(SAMPLE_MS);
      return [{ vm, first, last: await limit(() => vm.usage()) }];
    } catch (error) {
      failures.push(`hearth: VM "${vm.name}": ${messageOf(error)}`);
      return [];
    }
  }

  const samples = await withProgress((progress) => {
    const count = (): void => progress(`Measured ${++done} of ${running.length} VMs`);
    return Promise.all(running.map((object) => sample(hearth.handle(object)).finally(count)));
  });
  const rows = samples
    .flat()
    .sort((a, b) => (perSecond(b, "cpuSeconds") ?? 0) - (perSecond(a, "cpuSeconds") ?? 0))
    .map((each) => [...(options.allNamespaces ? [each.vm.object.metadata.namespace ?? ""] : []), ...cellsOf(each)]);
  console.log(table([[...(options.allNamespaces ? ["NAMESPACE"] : []), ...HEADINGS], ...rows]));
  for (const failure of failures) console.error(failure);
  if (failures.length > 0) process.exitCode = EXIT.failed;
}

function cellsOf(sample: Sample): string[] {
  const { vm, last } = sample;
  const cpu = perSecond(sample, "cpuSeconds");
  const rates = (["diskReadBytes", "diskWrittenBytes", "receivedBytes", "sentBytes"] as const).map((count) =>
    perSecond(sample, count),
  );
  return [
    vm.name,
    vm.object.status?.hostName ?? "-",
    cpu === undefined ? "-" : `${Math.round(cpu * 100)}%`,
    ...[last.residentBytes, last.diskUsedBytes, ...rates].map((bytes) =>
      bytes === undefined ? "-" : roughBytes(bytes),
    ),
  ];
}

/** There is no rate if the host does not keep that count, or if the count began again with a new VMM. */
function perSecond({ first, last }: Sample, count: Count): number | undefined {
  const before = first[count];
  const after = last[count];
  if (first.run !== last.run || before === undefined || after === undefined || after < before) return undefined;
  return ((after - before) * 1000) / (last.uptimeMs - first.uptimeMs);
}
