// Installs the tools that tests and benchmarks run themselves. hearth needs none of them.
import { messageOf } from "../../src/system/errors.ts";
import { isRoot } from "../../src/system/home.ts";
import { findHostProgram, run } from "../../src/system/run.ts";

/** `packages` has, for each package's name, a program that shows it to be installed. */
export async function ensurePackages(packages: Record<string, string>): Promise<void> {
  const missing = Object.keys(packages).filter((name) => !findHostProgram(packages[name]));
  if (missing.length === 0) return;
  console.error(`Installing ${missing.join(", ")}`);
  const install = () => aptGet("install", "--yes", "--no-install-recommends", "--no-remove", ...missing);
  try {
    await install().catch(async () => {
      // The lists may be absent or old. An update that fails for one source can still have fixed that.
      await aptGet("update").catch(() => {});
      await install();
    });
  } catch (error) {
    throw new Error(`these tests need the Debian packages ${missing.join(", ")}: ${messageOf(error)}`);
  }
}

function aptGet(...args: string[]): Promise<string> {
  const command = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300", ...args];
  return isRoot() ? run("env", command) : run("sudo", ["-n", "env", ...command]);
}
