// Builds hearth-native with Debian's Go. A package from `npm pack` has it built already, and needs none of this.
import { chmod, mkdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { ARCHITECTURE } from "../system/architecture.ts";
import { assetPath } from "../system/assets.ts";
import { exists, flushTree, publish } from "../system/files.ts";
import { nativePath } from "../system/native.ts";
import type { Progress } from "../system/progress.ts";
import { run } from "../system/run.ts";
import { type Archive, requirePackage } from "./debian/archive.ts";
import { unpackPackages } from "./debian/unpack.ts";
import { GO_PACKAGES, GO_ROOT } from "./tree/recipe.ts";

/** Go's own tests, the source of its tools, and the tools that a build or a vet does not run. */
const UNUSED =
  /_test\.go$|\/testdata\/|\/src\/cmd\/|\/(test|api|misc)\/|\/pkg\/tool\/[^/]+\/(?!(asm|compile|link|vet)$)/;

export function toolchainsFolder(cache: string): string {
  return join(cache, "toolchains");
}

/** A toolchain goes with a tree, whose name covers its packages. It is kept apart, since no home needs a copy. */
export function toolchainOf(cache: string, tree: string): string {
  return join(toolchainsFolder(cache), basename(tree));
}

/** `work` is a folder for the downloads, which the caller removes. */
export async function ensureToolchain(
  toolchain: string,
  archive: () => Promise<Archive>,
  { work, progress }: { work: string; progress: Progress },
): Promise<void> {
  if (await exists(toolchain)) return;
  const opened = await archive();
  const packages = GO_PACKAGES.map((name) => requirePackage(opened, name));
  await publish(toolchain, async (root) => {
    await mkdir(root);
    await unpackPackages(packages, { root, work, progress, exclude: (path) => UNUSED.test(path) });
    await flushTree(root);
  });
}

export function goProgram(toolchain: string, name: "go" | "gofmt"): string {
  return join(toolchain, GO_ROOT, "bin", name);
}

/** Keeps the user's own settings for Go out, and Go off the network and out of the user's folders. */
export function goEnvironment(toolchain: string): Record<string, string> {
  const theirs = Object.keys(process.env).filter((name) => /^C?GO/.test(name));
  return {
    ...Object.fromEntries(theirs.map((name) => [name, ""])),
    GOROOT: join(toolchain, GO_ROOT),
    GOCACHE: join(toolchain, "build-cache"),
    GOPATH: join(toolchain, "packages"),
    GOARCH: ARCHITECTURE.go,
    GOENV: "off",
    GOWORK: "off",
    GOPROXY: "off",
    GOTOOLCHAIN: "local",
    GOFLAGS: "-trimpath -buildvcs=false",
    CGO_ENABLED: "0",
    XDG_CONFIG_HOME: join(toolchain, "config"),
  };
}

/** Builds it into the cache. `work` is a folder for Go's temporary files, which the caller removes. */
export async function buildNative(cache: string, toolchain: string, work: string): Promise<void> {
  const program = nativePath(cache);
  await mkdir(dirname(program), { recursive: true });
  for (const folder of [dirname(program), dirname(dirname(program))]) await chmod(folder, 0o755);
  await publish(program, async (partial) => {
    const env = { ...goEnvironment(toolchain), GOTMPDIR: work, GOGC: "400" };
    const args = ["build", "-ldflags=-s -w", "-gcflags=all=-dwarf=false", "-o", partial, "."];
    await run(goProgram(toolchain, "go"), args, { cwd: assetPath("native"), env });
    await chmod(partial, 0o755);
  });
}
