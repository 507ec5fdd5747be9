// Fails if an import in src/ points the wrong way, if files import each other in a circle,
// or if code outside src/vmm depends on which VMM a VM has.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** From the bottom up. A folder may import those on earlier lines, and none on its own line or a later one. */
const LAYERS = [
  ["system"],
  ["api"],
  ["protocol"],
  ["kube/client"],
  ["kube/runtime"],
  ["programs", "supervisor"],
  ["network", "enrollment"],
  ["guest"],
  ["image", "cache"],
  ["vmm"],
  ["agent", "manager", "client"],
  ["install", "web", "gateway"],
  ["cli"],
];

/** These are at the top, so only the folders that are listed for them may import them. */
const IMPORTERS: Record<string, string[]> = { install: ["cli"], agent: ["cli"], manager: ["cli"] };

const files = readdirSync("src", { recursive: true, encoding: "utf8" })
  .filter((path) => /\.tsx?$/.test(path) && !path.includes(".test."))
  .sort();

const textOf = (file: string): string => readFileSync(join("src", file), "utf8");

const importsOf = new Map(
  files.map((file) => {
    const found = textOf(file).matchAll(/(?:from |import\(?\s*)"(\.[^"]*\.tsx?)"/g);
    return [file, [...found].map(([, path]) => join(dirname(file), path))];
  }),
);

function placeOf(file: string): { folder: string; layer: number } {
  for (const [layer, folders] of LAYERS.entries()) {
    const folder = folders.find((candidate) => file.startsWith(`${candidate}/`));
    if (folder) return { folder, layer };
  }
  throw new Error(`src/${file} is in no layer; add its folder to scripts/check-imports.ts`);
}

function wrongWayImports(): string[] {
  return files.flatMap((file) => {
    const from = placeOf(file);
    const isAllowed = (imported: string): boolean => {
      const to = placeOf(imported);
      if (to.folder === from.folder) return true;
      return to.layer < from.layer && (IMPORTERS[to.folder]?.includes(from.folder) ?? true);
    };
    const wrong = (importsOf.get(file) ?? []).filter((imported) => !isAllowed(imported));
    return wrong.map((imported) => `src/${file} may not import src/${imported}`);
  });
}

function cycles(): string[] {
  const found: string[] = [];
  const finished = new Set<string>();
  function visit(file: string, path: string[]): void {
    if (finished.has(file)) return;
    if (path.includes(file)) {
      found.push(`import cycle: ${[...path.slice(path.indexOf(file)), file].join(" -> ")}`);
      return;
    }
    for (const imported of importsOf.get(file) ?? []) visit(imported, [...path, file]);
    finished.add(file);
  }
  for (const file of files) visit(file, []);
  return found;
}

/** The API lists the VMMs' names, and programs/ fetches their files. All else asks vmm/capabilities.ts. */
function namedVmms(): string[] {
  const outside = files.filter((file) => !/^(vmm|api\/v1alpha1|programs)\//.test(file));
  const naming = outside.filter((file) => /"(qemu|firecracker)"|vmm\/(qemu|firecracker)\//.test(textOf(file)));
  return naming.map((file) => `src/${file} names a VMM; use its capabilities instead`);
}

const problems = [...wrongWayImports(), ...namedVmms(), ...cycles()];
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
