// Usage: node is-current.mjs PRODUCT SOURCE...
// Exits with 0 if PRODUCT exists, and no SOURCE, or any file within one, is newer.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

function lastChange(path) {
  const stats = statSync(path);
  const within = stats.isDirectory() ? readdirSync(path).map((name) => lastChange(join(path, name))) : [];
  return Math.max(stats.mtimeMs, ...within);
}

const [product, ...sources] = process.argv.slice(2);
const madeAt = statSync(product, { throwIfNoEntry: false })?.mtimeMs ?? 0;
process.exitCode = sources.every((source) => lastChange(source) <= madeAt) ? 0 : 1;
