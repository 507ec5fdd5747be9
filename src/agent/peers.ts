// Calls other hosts' agents, over mutual TLS.
import { addAbortSignal, type Duplex } from "node:stream";
import type { AgentAddress } from "../api/v1alpha1/fields.ts";
import type { ImportJob } from "../image/job.ts";
import { openPath } from "../kube/client/agent-streams.ts";
import { pinnedTo } from "../kube/client/pinned.ts";
import { type PeerRoute, peerPath } from "../protocol/peers.ts";
import { saveSparseStream } from "../protocol/sparse-stream.ts";
import { type Home, requireHomeConfig } from "../system/home.ts";
import { meter } from "../system/meter.ts";
import { loadAgentTls } from "./tls.ts";

const STALL_MS = 60_000;

/** The credential is read each time, since it is renewed. */
export async function openPeer(home: Home, agent: AgentAddress, route: PeerRoute): Promise<Duplex> {
  const { ca, cert, key, streamKey } = await loadAgentTls(home, await requireHomeConfig(home));
  const manner = streamKey ? pinnedTo(agent, { cert, key }) : { ca, cert, key, agent: false };
  return (await openPath(manner, agent, peerPath(route), route.what === "runs")) as Duplex;
}

/** Resolves to the file's size. */
export async function fetchFromPeer(
  home: Home,
  agent: AgentAddress,
  route: PeerRoute,
  { target, progress, signal }: Omit<ImportJob, "work">,
): Promise<number> {
  const response = addAbortSignal(signal, await openPeer(home, agent, route));
  // Reading begins a moment later and reports any error. Until then, an error must not be unhandled.
  response.on("error", () => {});
  const stall = setTimeout(() => response.destroy(new Error(`host "${agent.hostName}" stopped sending`)), STALL_MS);
  const show = meter(
    `copying ${route.what === "images" ? "the image" : "the disk"} from host "${agent.hostName}"`,
    progress,
  );
  try {
    return await saveSparseStream(response, target, (done, total) => {
      stall.refresh();
      show(done, total);
    });
  } finally {
    clearTimeout(stall);
    response.destroy();
  }
}
