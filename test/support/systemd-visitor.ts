// Runs inside a SystemdHost. It carries out the calls that systemd-remote.ts writes to it, one JSON value a line.
import { createInterface } from "node:readline";
import { detectBackend, dismantleSupervisor, openSupervisor } from "../../src/supervisor/backends.ts";
import { disableAtBoot, enableAtBoot } from "../../src/supervisor/systemd/at-boot.ts";
import { messageOf } from "../../src/system/errors.ts";

const { backend, options } = JSON.parse(process.argv[2] ?? "");
const supervisor = openSupervisor(backend, options);
const send = (value: object): void => void process.stdout.write(`${JSON.stringify(value)}\n`);
const methods = {
  ...supervisor,
  watch: () => void supervisor.watch((name) => send({ changed: name ?? null })),
  dismantle: () => dismantleSupervisor(backend, options),
  setLimits: ({ name, limits }) => supervisor.setLimits(name, limits),
  detectBackend,
  enableAtBoot,
  disableAtBoot,
} as unknown as Record<string, (argument: unknown) => unknown>;

createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const { id, method, argument } = JSON.parse(line);
    try {
      send({ id, value: await methods[method]?.(argument) });
    } catch (error) {
      send({ id, error: messageOf(error) });
    }
  })
  .on("close", () => supervisor.close());
