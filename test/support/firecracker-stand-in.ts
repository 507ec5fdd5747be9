// A program that stands in for Firecracker where there is no KVM. It has the part of the command line,
// configuration and API that hearth uses, and refuses what Firecracker refuses there.

import { closeSync, constants, openSync, readFileSync, writeSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import * as z from "zod";
import { AGENT_PORT } from "../../src/vmm/firecracker/control.ts";
import { pretendGuest } from "./firecracker-guest.ts";

const { O_RDWR, O_NONBLOCK, O_CREAT } = constants;
const STARTED = "The requested operation is not supported after starting the microVM.";
/** How long Firecracker waits for a guest to accept or refuse a vsock connection. */
const VSOCK_MS = 2000;

const opens = (flags: string) => (path: string) => {
  try {
    closeSync(openSync(path, flags));
    return true;
  } catch {
    return false;
  }
};

const machine = z.strictObject({
  vcpu_count: z
    .int()
    .refine((count) => count >= 1 && count <= 32, "The number of vCPUs must be greater than 0, less than 32"),
  mem_size_mib: z.int().min(1, "The memory size (MiB) is either 0, or not a multiple of the configured page size."),
});
const drive = z
  .strictObject({
    drive_id: z.string(),
    path_on_host: z.string(),
    is_root_device: z.boolean(),
    is_read_only: z.boolean().optional(),
    cache_type: z.enum(["Unsafe", "Writeback"]).optional(),
  })
  .refine(
    ({ path_on_host, is_read_only }) => opens(is_read_only ? "r" : "r+")(path_on_host),
    "Error manipulating the backing file",
  );
const configuration = z.strictObject({
  "machine-config": machine,
  "boot-source": z.strictObject({
    kernel_image_path: z.string().refine(opens("r"), "The kernel file cannot be opened"),
    initrd_path: z.string().refine(opens("r"), "The initrd file cannot be opened").optional(),
    boot_args: z.string().max(2047).optional(),
  }),
  drives: z.array(drive),
  "network-interfaces": z.array(
    z.strictObject({
      iface_id: z.string(),
      host_dev_name: z.string().max(15),
      guest_mac: z.string().regex(/^([0-9a-f]{2}:){5}[0-9a-f]{2}$/i, "The provided MAC address is invalid."),
    }),
  ),
  vsock: z.strictObject({ guest_cid: z.int().min(3), uds_path: z.string() }),
  entropy: z.strictObject({}),
});

/** Refuses in the words of the library that Firecracker parses with. */
function parse<T>(schema: z.ZodType<T>, json: string): T {
  const { data, error } = schema.safeParse(JSON.parse(json), { reportInput: true });
  const issue = error?.issues[0];
  if (!issue) return data as T;
  if (issue.code === "unrecognized_keys") throw new Error(`unknown field \`${issue.keys[0]}\``);
  if (issue.input === undefined) throw new Error(`missing field \`${String(issue.path.at(-1))}\``);
  throw new Error(issue.code === "invalid_value" ? `unknown variant \`${issue.input}\`` : issue.message);
}

const flags = ["id", "config-file", "api-sock", "log-path", "level", "metrics-path"];
const { values } = parseArgs({ options: Object.fromEntries(flags.map((flag) => [flag, { type: "string" as const }])) });
const flag = (name: string) => z.string().parse(values[name]);
const id = z
  .string()
  .regex(/^[a-zA-Z0-9-]{1,64}$/)
  .parse(values.id);
const log = openSync(flag("log-path"), O_RDWR | O_NONBLOCK | O_CREAT);
const metrics = openSync(flag("metrics-path"), O_RDWR | O_NONBLOCK | O_CREAT);

function configure() {
  try {
    return parse(configuration, readFileSync(flag("config-file"), "utf8"));
  } catch (error) {
    for (const line of [(error as Error).message, "Firecracker exiting with error. exit_code=1"]) {
      writeSync(log, `${new Date().toISOString().slice(0, -1)} [${id}:main] ${line}\n`);
    }
    process.exit(1);
  }
}

const config = configure();
const guest = pretendGuest(config.drives.map(({ path_on_host }) => path_on_host));
let state = "Running";
let resetWasSent = false;
/** As in Firecracker 1.16.1: a resume waits for the guest to acknowledge a reset, which only a snapshot sends. */
let vsockIsBlocked = false;

function answer(route: string, body: string): object | undefined {
  if (route === "GET /") return { id, state, vmm_version: "1.16.1", app_name: "Firecracker" };
  if (route === "PATCH /vm") {
    const wanted = parse(z.strictObject({ state: z.enum(["Paused", "Resumed"]) }), body).state;
    if (wanted === "Resumed") vsockIsBlocked = !resetWasSent;
    resetWasSent = false;
    state = wanted === "Paused" ? "Paused" : "Running";
  } else if (route === "PUT /snapshot/create") {
    parse(
      z.strictObject({ snapshot_type: z.enum(["Full"]), snapshot_path: z.string(), mem_file_path: z.string() }),
      body,
    );
    resetWasSent = true;
  } else if (route === "PUT /actions") {
    const action = z.strictObject({ action_type: z.enum(["FlushMetrics", "InstanceStart"]) });
    if (parse(action, body).action_type === "InstanceStart") throw new Error(STARTED);
    writeSync(metrics, `${JSON.stringify({ utc_timestamp_ms: Date.now(), block: { read_bytes: 0 } })}\n`);
  } else throw new Error(route === "PUT /machine-config" ? STARTED : `Invalid request method and/or path: ${route}.`);
  return undefined;
}

const api = createHttpServer(async (request, response) => {
  try {
    const body = answer(`${request.method} ${request.url}`, await text(request));
    response.writeHead(body ? 200 : 204).end(JSON.stringify(body));
  } catch (error) {
    response.writeHead(400).end(JSON.stringify({ fault_message: (error as Error).message }));
  }
}).listen(flag("api-sock"));
api.maxConnections = 10;

createServer(async (socket) => {
  socket.on("error", () => {});
  const next = () => new Promise<string>((resolve) => socket.once("data", (line) => resolve(String(line).trim())));
  const port = /^CONNECT (\d+)$/.exec(await next())?.[1];
  if (state !== "Running" || vsockIsBlocked || guest.isHalted()) return void setTimeout(() => socket.end(), VSOCK_MS);
  if (!guest.listensOn(Number(port))) return void socket.end();
  socket.write("OK 1073741824\n");
  if (Number(port) === AGENT_PORT) guest.serveAgent(socket);
  else socket.end(guest.answer(await next()));
}).listen(config.vsock.uds_path, guest.boot);
