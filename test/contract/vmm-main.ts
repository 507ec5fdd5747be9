// Runs cases of the contract inside a test host, where starting Node is too slow to do for each.
// Usage: node vmm-main.js RIG [CASE]... It prints one line of JSON for each case.
import { FIRECRACKER_CONTRACT } from "./vmm-firecracker.ts";

const [rig = "", ...names] = process.argv.slice(2);
for (const name of names) {
  const began = performance.now();
  const check = FIRECRACKER_CONTRACT[name] ?? (() => Promise.reject(new Error("there is no such case")));
  const result = await check(JSON.parse(rig)).then(
    () => "passed",
    (error) => String(error.stack),
  );
  console.log(JSON.stringify({ name, seconds: Math.round((performance.now() - began) / 1000), result }));
}
