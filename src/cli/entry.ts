#!/usr/bin/env node
// Kept apart and plain, so that an older Node gets this message and not a syntax error.
const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`hearth: needs Node 20.19 or later, but this is ${process.version}; install a newer Node`);
  process.exit(1);
}
import("./main.ts").then(({ main }) => main(process.argv.slice(2)));

export {};
