import { join } from "node:path";
import { findFirecracker } from "../../programs/firecracker.ts";
import { exists } from "../../system/files.ts";
import { lacking, type ProbeHost, probeFirecracker } from "./probe.ts";

const name = "firecracker";

/** A line of "hearth doctor". */
export async function diagnoseFirecracker(
  cache: string,
  host: ProbeHost,
): Promise<{ verdict: "ok" | "warn"; name: string; detail: string }> {
  const problem = lacking(host) ?? (await whyNotInstalled(cache, host)) ?? (await probeFirecracker(host));
  if (problem) return { verdict: "warn", name, detail: `only QEMU can run guests: ${problem}` };
  return { verdict: "ok", name, detail: `a test guest booted, under seccomp${host.user ? " and the jailer" : ""}` };
}

async function whyNotInstalled(cache: string, { bin }: ProbeHost): Promise<string | undefined> {
  if (await exists(join(bin, name))) return undefined;
  const found = await findFirecracker(cache);
  return found.programs ? `Firecracker ${found.version} has not been tried yet; run "hearth up"` : found.problem;
}
