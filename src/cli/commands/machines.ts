import { connect } from "../../client/index.ts";
import { anySignal } from "../../system/abort.ts";
import { interruptible } from "../interrupt.ts";
import type { GlobalOptions } from "../usage.ts";
import { waitOn } from "../waiting.ts";

const OUTCOMES = { start: "ready", stop: "stopped", restart: "ready", pause: "paused", resume: "ready" };

export async function changeCommand(
  change: keyof typeof OUTCOMES,
  name: string,
  options: GlobalOptions & { timeout: number },
): Promise<void> {
  const vm = await (await connect(options)).get(name);
  await waitOn(name, options.timeout, (wait) => vm[change](wait));
  if (OUTCOMES[change] === "ready") await waitOn(name, options.timeout, (wait) => vm.waitUntilSetUp(wait));
  console.log(`VM "${name}" is ${OUTCOMES[change]}.`);
}

export async function migrateCommand(
  name: string,
  options: GlobalOptions & { to: string; timeout: number },
): Promise<void> {
  const vm = await (await connect(options)).get(name);
  const from = vm.object.status?.agent?.hostName;
  await interruptible(
    (interrupt) =>
      waitOn(name, options.timeout, ({ signal, onProgress }) =>
        vm.migrate(options.to, { onProgress, signal: anySignal(interrupt, signal) }),
      ),
    `the move goes on; "hearth migrate ${name} --to ${from}" calls it off`,
  );
  console.log(`VM "${name}" is on host "${options.to}".`);
}
