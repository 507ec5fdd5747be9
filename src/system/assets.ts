import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** The folder that holds guest/, keys/ and native/: the build's own, or the checkout when run from source. */
export function assetRoot(): string {
  const here = dirname(fileURLToPath(import.meta.url));
  // This module is in dist/chunks once built, and in src/system before.
  return existsSync(join(here, "..", "native")) ? join(here, "..") : join(here, "..", "..");
}

export function assetPath(...parts: string[]): string {
  return join(assetRoot(), ...parts);
}
