import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** The folder that holds host/ and guest/: the build's own, or the checkout when run from source. */
export function assetRoot(): string {
  const here = dirname(fileURLToPath(import.meta.url));
  return existsSync(join(here, "guest")) ? here : join(here, "..", "..");
}

export function assetPath(...parts: string[]): string {
  return join(assetRoot(), ...parts);
}
