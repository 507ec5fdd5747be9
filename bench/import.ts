// How the import of a container image grows with its number of files.
import { join } from "node:path";
import type { Installation } from "../test/support/installation.ts";
import { processesUnder } from "../test/support/leftovers.ts";
import { writeLayout } from "../test/support/oci-images.ts";
import type { Result } from "./ratio.ts";
import { peakMiB } from "./usage.ts";

const SMALL = 20_000;
const LARGE = 200_000;

export async function benchImport(h: Installation): Promise<Result[]> {
  const agent = await h.pidOf("agent");
  const agentBefore = await peakMiB(agent);

  async function measure(name: string, files: number, perFolder: number) {
    const layout = join(h.folder, name);
    const layer = Array.from({ length: files }, (_, index) => ({
      path: `folder-${Math.floor(index / perFolder)}/file-${index}`,
      data: `${index}`,
    }));
    await writeLayout(layout, { latest: { layers: [layer] } });
    let importerMiB = 0;
    const sampling = setInterval(async () => {
      const importer = (await processesUnder(h.home.builds)).find(({ command }) => command.includes("importer.js"));
      importerMiB = Math.max(importerMiB, importer ? await peakMiB(importer.pid) : 0);
    }, 250);
    const startedAt = performance.now();
    await h.hearth(["image", "import", name, layout]).finally(() => clearInterval(sampling));
    return { ms: performance.now() - startedAt, importerMiB: Math.round(importerMiB) };
  }

  const results: Result[] = [];
  for (const [shape, perFolder] of Object.entries({ "100 to a folder": 100, "all in one folder": LARGE })) {
    const small = await measure(`small-${perFolder}`, SMALL, perFolder);
    const large = await measure(`large-${perFolder}`, LARGE, perFolder);
    results.push({
      title: `Importing ${LARGE} files over ${SMALL}, ${shape}`,
      value: large.ms / small.ms,
      unit: "x",
      target: 12,
      sides: [
        { name: `${LARGE}`, samples: [large.ms] },
        { name: `${SMALL}`, samples: [small.ms] },
      ],
      sideUnit: "ms",
      detail: `the importer's peak was ${large.importerMiB} and ${small.importerMiB} MiB`,
    });
  }
  results.push({
    title: "The agent's peak memory after those imports, over before",
    value: (await peakMiB(agent)) / agentBefore,
    unit: "x",
    target: 1.2,
  });
  return results;
}
