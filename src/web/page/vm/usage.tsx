// A VM's CPU and memory, read from its agent while someone looks. The history is only in this page's memory.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Usage } from "../../../protocol/streams.ts";
import { messageOf } from "../../../system/errors.ts";
import { runKey } from "../../protocol.ts";
import { bytesText } from "../logic/format.ts";
import { sentence } from "../logic/health.ts";
import { linesOf, type Sample, withReading } from "../logic/samples.ts";
import { call, pathFor } from "../state/server.ts";
import { Plot } from "./plot.tsx";

const EVERY_MS = 2000;
const MOST_HISTORIES = 50;

/** By UID, with the latest last. */
const histories = new Map<string, Sample[]>();

function record(uid: string, reading: Usage): void {
  const samples = withReading(histories.get(uid) ?? [], reading, Date.now());
  histories.delete(uid);
  histories.set(uid, samples);
  for (const old of [...histories.keys()].slice(0, -MOST_HISTORIES)) histories.delete(old);
}

export function UsagePlots({ vm }: { vm: VirtualMachine }): VNode | null {
  const { uid } = vm.metadata;
  const run = runKey(vm);
  const [{ failure }, setOutcome] = useState<{ failure?: string }>({});

  useEffect(() => {
    if (!run) return undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    let ended = false;
    async function read(): Promise<void> {
      try {
        if (!document.hidden) record(uid, await call<Usage>("GET", pathFor("/api/usage", vm.metadata)));
        if (!ended) setOutcome({});
      } catch (error) {
        if (!ended) setOutcome({ failure: sentence(messageOf(error)) });
      }
      if (!ended) timer = setTimeout(read, EVERY_MS);
    }
    void read();
    return () => {
      ended = true;
      clearTimeout(timer);
    };
  }, [uid, run]);

  const samples = histories.get(uid) ?? [];
  if (!run && samples.length === 0) return null;
  const trouble = run ? failure : "It is not running";
  return (
    <div class="columns">
      <Plot
        title="CPU"
        note="100% is one core"
        lines={linesOf(samples, ({ cpuPercent }) => cpuPercent)}
        unit={100}
        least={100 * (vm.status?.cpus ?? vm.spec.cpus)}
        text={(percent) => `${percent.toFixed(percent < 10 && percent > 0 ? 1 : 0)}%`}
        trouble={trouble}
      />
      <Plot
        title="Memory"
        note="resident, with the VMM's own"
        lines={linesOf(samples, ({ reading }) => reading.residentBytes)}
        unit={64 * 2 ** 20}
        least={vm.status?.run?.memoryBytes ?? 0}
        text={bytesText}
        trouble={trouble}
      />
    </div>
  );
}
