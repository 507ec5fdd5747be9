// Bundles src/ into dist/. The result needs no node_modules, so a home can keep a copy of its own.
import { createHash } from "node:crypto";
import { chmodSync, cpSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const out = `dist.${process.pid}`;
try {
  await build({
    entryPoints: {
      hearth: "src/cli/entry.ts",
      client: "src/client/index.ts",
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
    // CommonJS dependencies call require() for Node's own modules.
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  });
  for (const folder of ["guest", "host", "worker"]) cpSync(folder, join(out, folder), { recursive: true });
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
