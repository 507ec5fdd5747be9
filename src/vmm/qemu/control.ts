// Asks a guest that has no agent, over its second serial port.
import { join } from "node:path";
import type { LineRequest } from "../../guest/agent/line-control.ts";
import { connectToVmm } from "../socket.ts";
import { CONTROL } from "./command.ts";

const MOST_HEARD = 4096;

export async function askOverSerial(folder: string, { line, answer, timeoutMs }: LineRequest): Promise<boolean> {
  const socket = await connectToVmm(join(folder, CONTROL));
  const timer = setTimeout(() => socket.destroy(), timeoutMs);
  let heard = "";
  try {
    // The first line break ends whatever an earlier request left unfinished.
    socket.setEncoding("latin1").write(`\n${line}\n`);
    for await (const chunk of socket) {
      heard = (heard + chunk).slice(-MOST_HEARD);
      const lines = heard.split(/\r?\n/).slice(0, -1);
      if (lines.includes(answer) || lines.includes("refused")) return lines.includes(answer);
    }
    return false;
  } catch {
    return false;
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}
