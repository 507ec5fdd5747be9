import { once } from "node:events";
import { mkdir, mkdtemp, readdir } from "node:fs/promises";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { receiveTree } from "../../client/guest/download.ts";
import { removeTree } from "../../system/files.ts";
import { Channel } from "./channel.ts";
import {
  encodeFrame,
  type Frame,
  FrameParser,
  KIND,
  MAX_PAYLOAD_BYTES,
  PACKET_COST_BYTES,
  ProtocolError,
  WINDOW_BYTES,
} from "./frames.ts";
import { Greeting } from "./greeting.ts";
import { printable, receiveMessage } from "./messages.ts";
import { Stream } from "./stream.ts";

/** HEARTH_FUZZ_RUNS turns these into a long search with a new seed. */
const RUNS = process.env.HEARTH_FUZZ_RUNS
  ? { numRuns: Number(process.env.HEARTH_FUZZ_RUNS) }
  : { seed: 1, numRuns: 200 };
const TOKEN = Buffer.alloc(4, 1);
const bytes = (maxLength: number) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));
const frames = fc.array(
  fc.record({ kind: fc.integer({ min: 1, max: 8 }), stream: fc.nat(3), payload: bytes(300) }),
) as fc.Arbitrary<Frame[]>;
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function inChunks(whole: Buffer, sizes: number[]): Buffer[] {
  const chunks = [];
  for (let at = 0; at < whole.length; at += chunks.at(-1).length)
    chunks.push(whole.subarray(at, at + sizes[chunks.length % sizes.length]));
  return chunks;
}

async function socketPair(): Promise<[Socket, Socket]> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const near = connect((server.address() as AddressInfo).port, "127.0.0.1");
  const [far] = await once(server, "connection");
  server.close();
  onTestFinished(() => void [near.destroy(), far.destroy()]);
  return [near, far.on("error", () => {})];
}

const closing = (channel: Channel) => new Promise<void>((resolve) => channel.onClosed(resolve));

test("frames come out as they went in, however they are cut up", () => {
  fc.assert(
    fc.property(frames, cuts, (sent, sizes) => {
      const parser = new FrameParser(TOKEN);
      const chunks = inChunks(Buffer.concat(sent.map((frame) => encodeFrame(frame, TOKEN))), sizes);
      expect(chunks.flatMap((chunk) => [...parser.parse(chunk)])).toEqual(sent.map((frame) => ({ ...frame })));
    }),
    RUNS,
  );
});

test("damaged frames give bounded frames or a ProtocolError, and nothing else", () => {
  fc.assert(
    fc.property(frames, fc.array(fc.tuple(fc.nat(), fc.nat(255))), (sent, damage) => {
      const whole = Buffer.concat(sent.map((frame) => encodeFrame(frame, TOKEN)));
      for (const [at, value] of damage) whole[at % whole.length] = value;
      try {
        for (const { payload } of new FrameParser(TOKEN).parse(whole))
          expect(payload.length).toBeLessThanOrEqual(MAX_PAYLOAD_BYTES);
      } catch (error) {
        expect(error).toBeInstanceOf(ProtocolError);
      }
    }),
    RUNS,
  );
});

test("the guest's answer is found after whatever an earlier session left", () => {
  fc.assert(
    fc.property(bytes(500), cuts, (junk, sizes) => {
      const greeting = new Greeting();
      const chunks = inChunks(
        Buffer.concat([
          junk,
          Buffer.from("\xffhearth guest\n", "latin1"),
          greeting.token,
          Buffer.of(1),
          Buffer.from("rest"),
        ]),
        sizes,
      );
      let rest: Buffer | undefined;
      while (!rest) rest = greeting.findAnswer(chunks.shift());
      expect(Buffer.concat([rest, ...chunks]).toString()).toBe("rest");
    }),
    RUNS,
  );
});

test("both directions of a stream carry more than a window, in order", async () => {
  const [near, far] = await socketPair();
  new Channel(far, {
    async onOpen(_operation, stream) {
      for (let packet = await stream.receive(); packet?.kind === KIND.data; packet = await stream.receive())
        await stream.send(KIND.data, packet.payload);
      stream.close();
    },
  });
  const stream = new Channel(near).open("echo");
  const sent = Buffer.from(Array.from({ length: 5 * WINDOW_BYTES }, (_, index) => index % 251));
  void stream.send(KIND.data, sent).then(() => stream.send(KIND.end));
  const received = [];
  for (let packet = await stream.receive(); packet; packet = await stream.receive()) received.push(packet.payload);
  expect(Buffer.concat(received).equals(sent)).toBe(true);
});

const frame = (kind: number, stream: number, payload: Buffer = Buffer.alloc(0)) =>
  encodeFrame({ kind, stream, payload } as Frame, TOKEN);
const repeated = (count: number, one: Buffer) => Buffer.concat(Array.from({ length: count }, () => one));

test.each([
  ["opens a stream", frame(KIND.open, 9)],
  ["writes to a stream that is not open", frame(KIND.data, 9)],
  ["sends beyond its window", repeated(5, frame(KIND.data, 1, Buffer.alloc(MAX_PAYLOAD_BYTES)))],
  ["floods empty packets", repeated(WINDOW_BYTES / PACKET_COST_BYTES + 1, frame(KIND.data, 1))],
  ["grants credit that is not due", frame(KIND.credit, 1, Buffer.of(0, 1, 0, 0))],
  ["floods empty credits", frame(KIND.credit, 1, Buffer.alloc(4))],
  ["announces a frame of gigabytes", Buffer.of(KIND.data, 0, 0, 0, 1, 255, 255, 255, 255)],
])("a guest that %s loses its connection", async (_, sent) => {
  const [near, far] = await socketPair();
  const channel = new Channel(near);
  const stream = channel.open("read");
  far.write(sent);
  await closing(channel);
  await expect(stream.send(KIND.end)).rejects.toMatchObject({ code: "ConnectionLost" });
});

test("a guest that never answers its hello can't keep the host reading", async () => {
  const [near, far] = await socketPair();
  const channel = new Channel(near, { greeting: new Greeting() });
  far.write(Buffer.alloc(17 * 2 ** 20));
  await closing(channel);
  expect(channel.isOpen).toBe(false);
});

/** A stream on which a guest has sent these packets, and closed. */
function streamOf(packets: [kind: number, payload: string | object][]): Stream {
  const stream = new Stream({ write() {}, drained: () => undefined });
  for (const [kind, payload] of packets)
    stream.onPacket({
      kind,
      payload: Buffer.from(typeof payload === "string" ? payload : JSON.stringify(payload)),
    } as Frame);
  stream.onClose();
  return stream;
}

test("any message is read or refused with a code, and an error's words can't drive a terminal", async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.oneof(fc.json(), fc.string(), fc.record({ error: fc.anything(), errno: fc.anything() })),
      async (payload) => {
        const outcome = await receiveMessage(streamOf([[KIND.message, payload]]))
          .then((message) => ({ code: `${message.integer("pid")}` }))
          .catch((error) => error);
        expect(outcome.code).toBeTypeOf("string");
      },
    ),
    RUNS,
  );
  expect(printable("\x1b]0;title\x07\u009b")).toBe("?]0;title??");
  await expect(receiveMessage(streamOf(Array.from({ length: 100 }, () => [KIND.messagePart, ""])))).rejects.toThrow(
    /too long/,
  );
});

test("whatever entries a guest sends, a download writes only inside its destination", async () => {
  const folder = await mkdtemp(join(tmpdir(), "hearth-entries-"));
  onTestFinished(() => removeTree(folder));
  const outside = join(folder, "outside");
  await mkdir(outside);
  const entry = fc.record({
    type: fc.constantFrom("folder", "file", "link"),
    depth: fc.integer({ min: -1, max: 3 }),
    mode: fc.constant(0o755),
    name: fc.constantFrom("a", "a", "a", "b", "..", ".", "", "../outside/x", "a/x").map(btoa),
    target: fc.constantFrom(outside, `${outside}/x`, "..").map(btoa),
  });
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom("folder", "folder", "link"),
      fc.array(entry, { maxLength: 6 }),
      async (type, entries) => {
        const top = { type, depth: 0, mode: 0o755, target: btoa(outside) };
        const packets = [
          ...[top, ...entries].map((each): [number, object] => [KIND.message, each]),
          [KIND.end, ""] as [number, string],
        ];
        await receiveTree(streamOf(packets), { path: join(folder, "inside"), followsLink: false }, {}).catch(() => {});
        expect([await readdir(outside), (await readdir(folder)).filter((name) => name !== "inside")]).toEqual([
          [],
          ["outside"],
        ]);
      },
    ),
    RUNS,
  );
});
