import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:https";
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { createAuthority, issue } from "../../system/certificates.ts";
import { createTransport } from "./transport.ts";

test("a kept connection that is reset in the middle of an answer fails that answer, and is not asked again", async () => {
  const authority = await createAuthority("test", 3600);
  const paths: string[] = [];
  const sockets: Socket[] = [];
  const server = createServer(
    await issue(authority, { name: "server", serves: ["127.0.0.1"], seconds: 3600 }),
    ({ url }, response) => {
      paths.push(url);
      response.write("{}");
      if (url !== "/watch") response.end();
    },
  ).on("connection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const transport = createTransport({ server: `https://127.0.0.1:${server.address().port}`, ca: authority.cert });
  try {
    await transport.json({ path: "/first" });
    const rest = text(await transport.open({ path: "/watch" }));
    expect(sockets).toHaveLength(1);
    sockets[0].resetAndDestroy();
    await expect(rest).rejects.toThrow();
    await transport.json({ path: "/last" });
    expect(paths).toEqual(["/first", "/watch", "/last"]);
  } finally {
    transport.close();
    server.close();
  }
});

test("a call to a server that drops its packets ends at the limit, though it never connected", async () => {
  // Linux drops the connections that a listener's queue has no room for, and this listener accepts none.
  const listen = `const server = net.createServer().listen({ host: "127.0.0.1", port: 0, backlog: 1 }, () => {
    fs.writeSync(1, String(server.address().port));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120000);
    process.exit();
  })`;
  const listener = spawn(process.execPath, ["-e", listen]);
  const port = Number(await once(listener.stdout, "data"));
  const queued = [connect(port, "127.0.0.1"), connect(port, "127.0.0.1")];
  const transport = createTransport({ server: `https://127.0.0.1:${port}` });
  try {
    await Promise.all(queued.map((socket) => once(socket, "connect")));
    await expect(transport.json({ path: "/", silenceLimitMs: 100 })).rejects.toThrow("no answer in 0.1 s");
  } finally {
    for (const socket of queued) socket.destroy();
    transport.close();
    listener.kill();
  }
});
