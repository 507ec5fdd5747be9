// Holds an island's namespace open, and hands the test sockets that were made inside it.
import { spawnSync } from "node:child_process";
import { connect, createServer } from "node:net";

process.on("message", ({ id, action, port, host }) => {
  const handle = action === "listen" ? createServer().listen(port, host) : connect(port, host).pause();
  handle.on("error", (error) => process.send({ id, error: error.message }));
  handle.on("listening", () => process.send({ id }, handle, () => handle.close()));
  handle.on("connect", () => process.send({ id }, handle));
});
// The test's process is gone without having closed the island, as after Ctrl-C.
process.on("SIGINT", () => {});
process.on("disconnect", () => {
  const [program, ...args] = process.argv.slice(2);
  if (program) spawnSync(program, args, { stdio: "ignore" });
  process.exit();
});
process.send({ id: 0 });
