// Bundles src/ into dist/. The result needs no node_modules, so a home can keep a copy of its own.
import { createHash } from "node:crypto";
import { chmodSync, cpSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const out = `dist.${process.pid}`;

/** The page shares modules with the rest, and uses none of their parts that need Node. */
const withoutNode = {
  name: "without-node",
  setup: (bundler) => bundler.onResolve({ filter: /^node:/ }, () => ({ external: true, sideEffects: false })),
};

/** The licence files of every package that has code in a bundle. */
function licences(bundles) {
  const inputs = bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  const packages = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...packages].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const files = readdirSync(folder, { recursive: true })
      .filter((path) => /(^|\/)(licen[cs]e|notice|authors)[^/]*$/i.test(path) && !path.includes("node_modules"))
      .map((path) => join(folder, path))
      .filter((path) => statSync(path).isFile());
    const texts = files.sort().map((path) => readFileSync(path, "utf8").trim());
    return [`${name} ${version} (${license}), whose source is the npm package of that name`, ...texts].join("\n\n");
  });
  return `${notices.join(`\n\n${"=".repeat(80)}\n\n`)}\n`;
}

try {
  const program = await build({
    entryPoints: {
      hearth: "src/cli/entry.ts",
      client: "src/client/index.ts",
      importer: "src/image/oci/importer.ts",
      "keep-alive": "src/client/keep-alive-thread.ts",
    },
    outdir: out,
    chunkNames: "chunks/[name]-[hash]",
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    legalComments: "linked",
    logLevel: "warning",
    metafile: true,
    // CommonJS dependencies call require() for Node's own modules.
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  });
  const page = await build({
    entryPoints: { page: "src/web/page/main.tsx", icon: "src/web/page/icon.svg" },
    outdir: join(out, "web"),
    loader: { ".svg": "copy" },
    bundle: true,
    splitting: true,
    minify: true,
    format: "esm",
    target: "es2023",
    legalComments: "eof",
    logLevel: "warning",
    metafile: true,
    plugins: [withoutNode],
  });
  const needed = Object.values(page.metafile.outputs).flatMap(({ imports }) => imports.filter((each) => each.external));
  if (needed[0]) throw new Error(`the web page uses ${needed[0].path}, which no browser has; move that to its server`);
  writeFileSync(join(out, "third-party-licences.txt"), licences([program, page]));
  const filter = (path) => !/_test\.go$|\/testdata$/.test(path);
  for (const folder of ["guest", "keys", "native"]) cpSync(folder, join(out, folder), { recursive: true, filter });
  writeFileSync(join(out, "package.json"), '{ "type": "module" }\n');
  chmodSync(join(out, "hearth.js"), 0o755);

  const hash = createHash("sha256");
  for (const name of readdirSync(out, { recursive: true }).sort()) {
    if (statSync(join(out, name)).isFile()) hash.update(name).update(readFileSync(join(out, name)));
  }
  writeFileSync(join(out, "build-id"), `${hash.digest("hex").slice(0, 12)}\n`);
  rmSync("dist", { recursive: true, force: true });
  renameSync(out, "dist");
} finally {
  rmSync(out, { recursive: true, force: true });
}
