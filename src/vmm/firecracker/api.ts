import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { join } from "node:path";
import { connectToVmm } from "../socket.ts";
import { FILES } from "./config.ts";
import { JAIL } from "./jail.ts";

const ANSWER_MS = 5000;
const MAX_ANSWER_LENGTH = 2 ** 16;

export interface InstanceInfo {
  id: string;
  vmm_version: string;
  state: "Not started" | "Running" | "Paused";
}

/** One request to the Firecracker of a run's folder. It serves ten connections at most, so none is kept. */
export async function callApi<T>(
  folder: string,
  method: string,
  path: string,
  body?: object,
  answerMs = ANSWER_MS,
): Promise<T> {
  const socket = await connectToVmm(join(folder, JAIL, FILES.api));
  const silence = new Error(`Firecracker did not answer in ${answerMs / 1000} s`);
  const timer = setTimeout(() => socket.destroy(silence), answerMs);
  try {
    const sent = request({ method, path, createConnection: () => socket }).on("error", () => {});
    const [response] = (await once(sent.end(body && JSON.stringify(body)), "response")) as [IncomingMessage];
    let text = "";
    for await (const chunk of response.setEncoding("utf8")) {
      text += chunk;
      if (text.length > MAX_ANSWER_LENGTH) throw new Error("Firecracker's answer is too long");
    }
    const answer = text ? JSON.parse(text) : undefined;
    if (response.statusCode === 200 || response.statusCode === 204) return answer;
    throw new Error(`Firecracker refused ${method} ${path}: ${answer?.fault_message ?? response.statusCode}`);
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}

/** Rejects unless the Firecracker that answers in `folder` is the run's own. */
export async function describeInstance(folder: string, id: string): Promise<InstanceInfo> {
  const info = await callApi<InstanceInfo>(folder, "GET", "/");
  if (info.id !== id) throw new Error("another Firecracker answers on this run's socket");
  return info;
}
