// Holds an island's namespace open, and hands the test sockets that were made inside it.
import { connect, createServer } from "node:net";

process.on("message", ({ id, action, port, host }) => {
  const handle = action === "listen" ? createServer().listen(port, host) : connect(port, host).pause();
  handle.on("error", (error) => process.send({ id, error: error.message }));
  handle.on("listening", () => process.send({ id }, handle, () => handle.close()));
  handle.on("connect", () => process.send({ id }, handle));
});
process.on("disconnect", () => process.exit());
process.send({ id: 0 });
