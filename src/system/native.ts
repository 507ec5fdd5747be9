// Finds hearth-native, the Go program in native/. docs/native.md describes it.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { assetPath, assetRoot } from "./assets.ts";
import { cacheFolder, defaultHome } from "./folders.ts";
import { chosenProgram, isExecutable } from "./run.ts";

export const NATIVE_NAME = "hearth-native";

let sourceDigest: string | undefined;

/** Names the program's source, so that this build of hearth never runs another build's program. */
export function nativeDigest(): string {
  if (sourceDigest) return sourceDigest;
  const paths = readdirSync(assetPath("native"), { recursive: true, encoding: "utf8" });
  const hash = createHash("sha256");
  for (const path of paths.filter((each) => /(?<!_test)\.go$|^go\.mod$/.test(each)).sort()) {
    hash.update(`${path}\0`).update(readFileSync(assetPath("native", path)));
  }
  sourceDigest = hash.digest("hex").slice(0, 12);
  return sourceDigest;
}

/** Where the program belongs in a home, a cache or a package. */
export function nativePath(root: string): string {
  return join(root, "native", nativeDigest(), NATIVE_NAME);
}

/** The program that HEARTH_NATIVE names, or the one that `npm pack` shipped. Setup then builds none. */
export function providedNative(): string | undefined {
  return chosenProgram("native") ?? [nativePath(assetRoot())].find(isExecutable);
}

export function findNative(): string | undefined {
  return providedNative() ?? [defaultHome(), cacheFolder()].map(nativePath).find(isExecutable);
}

export function requireNative(): string {
  const path = findNative();
  if (!path) throw new Error(`${NATIVE_NAME} has not been built; run "hearth setup"`);
  return path;
}

/** For a copy that lives long. On a host with many CPUs, Go would otherwise set memory aside for each. */
export const NATIVE_ENVIRONMENT = { GOMAXPROCS: "1" };
