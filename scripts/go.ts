// Checks native/ with the toolchain that builds it. Usage: go.ts lint | test [ARGUMENT]...
import { execFileSync } from "node:child_process";
import { setupToolchain } from "../src/cache/setup.ts";
import { goEnvironment, goProgram } from "../src/programs/native.ts";
import { assetPath } from "../src/system/assets.ts";
import { cacheFolder } from "../src/system/folders.ts";

const [task, ...more] = process.argv.slice(2);
const toolchain = await setupToolchain(cacheFolder(), console.error);
const options = { cwd: assetPath("native"), env: { ...process.env, ...goEnvironment(toolchain) } };

function go(...args: string[]): void {
  execFileSync(goProgram(toolchain, "go"), args, { ...options, stdio: "inherit" });
}

if (task === "lint") {
  const unformatted = execFileSync(goProgram(toolchain, "gofmt"), ["-l", "."], options).toString();
  if (unformatted) throw new Error(`these files in native/ need gofmt:\n${unformatted}`);
  go("vet", "./...");
} else {
  go("test", "-vet=off", ...(more.length > 0 ? more : ["./..."]));
}
