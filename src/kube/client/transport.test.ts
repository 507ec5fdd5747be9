import { once } from "node:events";
import { createServer } from "node:https";
import type { Socket } from "node:net";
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
