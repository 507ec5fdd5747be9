// Runs shellcheck on every shell script in the repository.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { ensurePackages } from "../test/support/apt.ts";

const files = execFileSync("git", ["ls-files", ".ci", "guest", "scripts"], { encoding: "utf8" }).trim().split("\n");
const scripts = files.filter((file) => /^#!.*\bsh\n|^# shellcheck /.test(readFileSync(file, "utf8")));
await ensurePackages({ shellcheck: "shellcheck" });
execFileSync("shellcheck", scripts, { stdio: "inherit" });
