import { spawnSync } from "node:child_process";
import { HEARTH } from "../test/support/installation.ts";
import { compare, type Result } from "./ratio.ts";

const timed =
  ([program, ...args]: string[]) =>
  async (): Promise<number> => {
    const startedAt = performance.now();
    const { status } = spawnSync(program, args);
    if (status !== 0) throw new Error(`${args.join(" ")} exited with ${status}`);
    return performance.now() - startedAt;
  };

export function benchHelp(): Promise<Result[]> {
  return compare("hearth --help, over node -e 0", 51, 2.5, {
    hearth: timed([...HEARTH, "--help"]),
    node: timed([process.execPath, "-e", "0"]),
  });
}
