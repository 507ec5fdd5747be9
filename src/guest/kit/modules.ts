import { createReadStream } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { unxz } from "../../programs/debian/xz.ts";

interface Module {
  data: Buffer;
  /** Everything that must be loaded first, last to load first, as modules.dep lists it. */
  needs: string[];
}

/** The files of a flat /lib/modules/<release> that holds these modules and those they need. */
export async function moduleFiles(
  tree: string,
  release: string,
  names: string[],
): Promise<[string, string | Buffer][]> {
  const folder = join(tree, "usr/lib/modules", release);
  const files = (await readdir(folder, { recursive: true })).filter((path) => path.endsWith(".ko.xz"));
  const paths = new Map(files.map((path) => [moduleName(path), join(folder, path)]));
  const builtIn = (await readFile(join(folder, "modules.builtin"), "utf8")).split("\n").map(moduleName);
  const modules = new Map<string, Module>();

  async function add(name: string): Promise<string[]> {
    let module = modules.get(name);
    if (!module) {
      const path = paths.get(name);
      if (!path) throw new Error(`Debian's kernel ${release} has no module ${name}`);
      const data = await buffer(unxz(createReadStream(path)));
      const loadOrder: string[] = [];
      for (const needed of dependenciesOf(data)) loadOrder.push(...(await add(needed)));
      module = { data, needs: [...new Set(loadOrder)].reverse() };
      modules.set(name, module);
    }
    return [name, ...module.needs].reverse();
  }

  const wanted = names.map(moduleName);
  for (const name of wanted) if (!builtIn.includes(name)) await add(name);
  const dependencies = [...modules].map(([name, { needs }]) => `${name}.ko:${needs.map((n) => ` ${n}.ko`).join("")}\n`);
  const present = wanted.filter((name) => builtIn.includes(name)).map((name) => `${name}.ko\n`);
  return [
    ...[...modules].map(([name, { data }]): [string, Buffer] => [`${name}.ko`, data]),
    ["modules.dep", dependencies.join("")],
    ["modules.builtin", present.join("")],
  ];
}

function moduleName(path: string): string {
  return basename(path)
    .replace(/\.ko.*$/, "")
    .replaceAll("-", "_");
}

function dependenciesOf(module: Buffer): string[] {
  const [, names = ""] = /\0depends=([^\0]*)/.exec(module.toString("latin1")) ?? [];
  return names.split(",").filter(Boolean).map(moduleName);
}
