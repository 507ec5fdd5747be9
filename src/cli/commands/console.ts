import { finished } from "node:stream/promises";
import { connect } from "../../client/index.ts";
import type { GlobalOptions } from "../usage.ts";

const CTRL_RIGHT_BRACKET = 0x1d;
/** After piped input ends, the guest's answer is awaited until it has been quiet this long. */
const QUIET_MS = 2000;

export async function consoleCommand(name: string, options: GlobalOptions): Promise<void> {
  const stream = await (await (await connect(options)).get(name)).console();
  const { stdin, stdout } = process;
  stream.pipe(stdout, { end: false });
  if (stdin.isTTY) {
    console.error(`Connected to the console of "${name}". Press Ctrl-] to leave.`);
    stdin
      .setRawMode(true)
      .on("data", (keys: Buffer) => (keys.includes(CTRL_RIGHT_BRACKET) ? stream.end() : stream.write(keys)));
  } else {
    stdin.pipe(stream, { end: false });
    stdin.once("end", () => {
      const timer = setTimeout(() => stream.end(), QUIET_MS).unref();
      stream.on("data", () => timer.refresh());
    });
  }
  try {
    await finished(stream, { writable: false });
  } finally {
    if (stdin.isTTY) stdin.setRawMode(false);
    stdin.destroy();
    stream.destroy();
    if (stdout.isTTY) stdout.write("\n");
  }
}
