// The encrypted path between hosts. One WireGuard link, in a namespace of its own, carries every Network's VXLAN.
// Within that namespace each host has the same address as outside, and nothing else can send there.
import { createPrivateKey, createPublicKey, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { NETWORK_PORT } from "../api/addresses.ts";
import { wireguardUnit } from "../api/host-names.ts";
import { isActive, type Supervisor } from "../supervisor/supervisor.ts";
import { exists, readText, writeAtomic } from "../system/files.ts";
import { type Home, type HomeConfig, unitPrefix } from "../system/home.ts";
import { isPortFree } from "../system/ports.ts";
import { requireProgram, run } from "../system/run.ts";
import { batch, linksIn, runIn } from "./links.ts";
import { disableIPv6, ensureNamespace, removeNamespace } from "./namespaces.ts";

/** The outer IPv4 and UDP headers, and WireGuard's own. */
const OVERHEAD_BYTES = 60;
const ETHERNET_MTU = 1500;
const KEY_BYTES = 32;
const PATIENCE_MS = 10_000;
const CONTROL_SOCKETS = "/var/run/wireguard";

export interface Peer {
  address: string;
  publicKey: string;
}

export interface WireGuard {
  /** Leaves the link up with exactly these peers. `address` is this host's own. */
  connect(address: string, peers: Peer[]): Promise<void>;
  remove(): Promise<void>;
}

/** This host's public key. The pair is made on first use, and the private half never leaves the home. */
export async function wireguardPublicKey(home: Home): Promise<string> {
  return (await keyPair(home)).publicKey;
}

export function createWireGuard(home: Home, config: HomeConfig, supervisor: Supervisor): WireGuard {
  const link = `hw${config.id}`;
  const unit = wireguardUnit(unitPrefix(config));

  async function stopUserspace(): Promise<void> {
    if (isActive(await supervisor.inspect(unit))) await supervisor.stop(unit);
    await waitUntil(async () => !isActive(await supervisor.inspect(unit)), "wireguard-go did not stop");
  }

  /** wireguard-go runs as a unit, so that Networks outlive the agent. */
  async function startUserspace(): Promise<void> {
    const log = join(home.logs, "wireguard.log");
    await supervisor.start({
      name: unit,
      description: `hearth WireGuard (${home.root})`,
      argv: [requireProgram("wireguard-go"), "--foreground", link],
      env: {},
      workDir: home.root,
      restartPolicy: "Never",
      restartKey: "",
      stop: { signal: "SIGTERM", graceSeconds: 5 },
      limits: {},
      output: { stdout: log, stderr: log, capBytes: 2 ** 20 },
    });
    const failure = `wireguard-go did not start; see ${log}`;
    // wg removes a control socket that does not listen yet, and wireguard-go then exits.
    await waitUntil(() => isListening(join(CONTROL_SOCKETS, `${link}.sock`)), failure);
    const answers = (): Promise<boolean> =>
      run("wg", ["show", link]).then(
        () => true,
        () => false,
      );
    await waitUntil(answers, failure);
  }

  /** A WireGuard link sends from the namespace that it was made in, so it is made in the host's and then moved. */
  async function createLink(): Promise<void> {
    await stopUserspace();
    if ((await linksIn(undefined)).includes(link)) await batch(undefined, [`link delete ${link}`]);
    const isFree = (): Promise<boolean> => isPortFree(NETWORK_PORT, "0.0.0.0", "UDP");
    await waitUntil(isFree, `UDP port ${NETWORK_PORT} is in use, so Networks can't reach other hosts; free it`);
    await batch(undefined, [`link add ${link} type wireguard`]).catch(startUserspace);
    await disableIPv6(home.underlay);
    await run("ip", ["link", "set", link, "netns", home.underlay]);
  }

  return {
    async connect(address, peers) {
      await ensureNamespace(home.underlay);
      if (!(await linksIn(home.underlay)).includes(link)) await createLink();
      const settings = join(home.pki, "wireguard.conf");
      await writeAtomic(settings, configuration((await keyPair(home)).privateKey, peers));
      await runIn(home.underlay, ["wg", "syncconf", link, settings]);
      await batch(home.underlay, [
        "link set lo up",
        `link set ${link} mtu ${(await mtuAt(address)) - OVERHEAD_BYTES} up`,
        `address replace ${address}/32 dev ${link}`,
        `route replace default dev ${link} src ${address}`,
      ]);
    },
    async remove() {
      if (!(await exists(home.underlay))) return;
      await stopUserspace();
      await supervisor.remove(unit);
      await removeNamespace(home.underlay, link);
    },
  };
}

/** Each peer may send only from its own address. */
function configuration(privateKey: string, peers: Peer[]): string {
  const sections = peers.map(
    ({ address, publicKey }) =>
      `[Peer]\nPublicKey = ${publicKey}\nEndpoint = ${address}:${NETWORK_PORT}\nAllowedIPs = ${address}/32\n`,
  );
  return [`[Interface]\nPrivateKey = ${privateKey}\nListenPort = ${NETWORK_PORT}\n`, ...sections].join("\n");
}

/** WireGuard's keys are the bare bytes, which end each of these encodings. */
async function keyPair(home: Home): Promise<{ privateKey: string; publicKey: string }> {
  const path = join(home.pki, "wireguard.key");
  let pem = await readText(path);
  if (!pem) {
    pem = generateKeyPairSync("x25519").privateKey.export({ format: "pem", type: "pkcs8" }).toString();
    await mkdir(home.pki, { recursive: true, mode: 0o700 });
    await writeAtomic(path, pem);
  }
  const bare = (der: Buffer): string => der.subarray(-KEY_BYTES).toString("base64");
  return {
    privateKey: bare(createPrivateKey(pem).export({ format: "der", type: "pkcs8" })),
    publicKey: bare(createPublicKey(pem).export({ format: "der", type: "spki" })),
  };
}

async function mtuAt(address: string): Promise<number> {
  const links: { mtu: number; addr_info: { local: string }[] }[] = JSON.parse(
    await run("ip", ["-json", "-4", "address"]),
  );
  return links.find(({ addr_info }) => addr_info.some(({ local }) => local === address))?.mtu ?? ETHERNET_MTU;
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

async function waitUntil(holds: () => Promise<boolean>, otherwise: string): Promise<void> {
  for (const deadline = performance.now() + PATIENCE_MS; !(await holds()); await delay(50)) {
    if (performance.now() > deadline) throw new Error(otherwise);
  }
}
