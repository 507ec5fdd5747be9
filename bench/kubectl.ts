import { join } from "node:path";
import type { Installation } from "../test/support/installation.ts";

/** The real kubectl by itself, without the start of hearth's command around it. */
export async function kubectlApply(h: Installation, manifest: string): Promise<void> {
  const { status, stderr } = await h.beginInside([
    join(h.home.bin, "kubectl"),
    "--kubeconfig",
    h.home.kubeconfig,
    "apply",
    "-f",
    manifest,
  ]).ended;
  if (status !== 0) throw new Error(stderr);
}
