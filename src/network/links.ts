// Runs the network tools in a namespace that a file names, or with none in the host's.
import { requireProgram, run } from "../system/run.ts";

/** The bridge in a Network's namespace. */
export const SWITCH = "switch0";

export function runIn(
  namespace: string | undefined,
  [program = "", ...args]: string[],
  input?: string,
): Promise<string> {
  if (!namespace) return run(program, args, { input });
  return run("nsenter", [`--net=${namespace}`, requireProgram(program), ...args], { input });
}

export function batch(namespace: string | undefined, lines: string[]): Promise<string> {
  return runIn(namespace, ["ip", "-batch", "-"], `${lines.join("\n")}\n`);
}

export async function linksIn(namespace: string | undefined): Promise<string[]> {
  const links: { ifname: string }[] = JSON.parse(await runIn(namespace, ["ip", "-json", "-brief", "link"]));
  return links.map(({ ifname }) => ifname);
}
