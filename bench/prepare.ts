// From creating a VM to its VMM running, for a cached 2 GiB image beside the starter image.

import { randomBytes } from "node:crypto";
import { appendFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { VirtualMachines } from "../src/api/kinds.ts";
import { GIB, MIB } from "../src/system/quantity.ts";
import type { Installation } from "../test/support/installation.ts";
import { realKit } from "../test/support/test-host-guest.ts";
import { compare, type Result } from "./ratio.ts";
import { watchFor } from "./watch.ts";

export async function benchPrepare(h: Installation): Promise<Result[]> {
  // Random bytes follow the starter's filesystem, so that no part of the image is a hole.
  const path = join(h.folder, "large.img");
  const starter = await readFile(join(await realKit(), "starter.img"));
  await writeFile(path, starter);
  for (let size = starter.length; size < 2 * GIB; size += 16 * MIB) await appendFile(path, randomBytes(16 * MIB));
  console.error("importing a 2 GiB image");
  await h.hearth(["image", "import", "large", path]);

  const from = (image: string) => async (): Promise<number> => {
    const api = await h.api();
    const { reached } = await watchFor(await h.api(), VirtualMachines, ({ status }) => status?.phase === "Running");
    const startedAt = performance.now();
    const spec = { image, memory: "128Mi", stopGraceSeconds: 0 };
    await api.create(VirtualMachines, { metadata: { name: "timed", namespace: "default" }, spec });
    await reached;
    const taken = performance.now() - startedAt;
    await h.hearth(["delete", "vm", "timed"]);
    return taken;
  };
  return compare("Start from a 2 GiB image, over starter", 15, 1.5, {
    "2 GiB image": from("large"),
    starter: from("starter"),
  });
}
