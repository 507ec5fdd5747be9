// How the agent reaches a run's guest, and the host that the guest migrates to.

import type { Socket } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { probeSsh } from "../../../../guest/ssh-probe.ts";
import { claimedAddress } from "../../../../network/attachment.ts";
import { changeForwards } from "../../../../network/launcher.ts";
import { layoutOf } from "../../../../network/layout.ts";
import type { RunNamespace } from "../../../../network/live-policy.ts";
import { changePolicy } from "../../../../network/live-policy.ts";
import { removeTree } from "../../../../system/files.ts";
import type { Home } from "../../../../system/home.ts";
import { PID_FILE } from "../../../../vmm/launch.ts";
import { listenForVmm } from "../../../../vmm/socket.ts";
import { openPeer } from "../../../peers.ts";
import type { RunNetwork } from "./environment.ts";
import { forwardsOf } from "./ports.ts";
import { consoleLog } from "./prepare.ts";
import { HELD_FOLDER } from "./saved-guest.ts";

export function createRunNetwork(home: Home): RunNetwork {
  return {
    probeSsh: (plan, { hasBooted, ...options }, onResult) =>
      probeSsh(
        { ...options, port: plan.sshPort, consoleLog: hasBooted ? undefined : consoleLog(home, plan.disks[0]) },
        onResult,
      ),

    claimedAddress: (plan) => claimedAddress(join(home.runs, plan.id, PID_FILE)),

    changePolicy: (id, from, spec) =>
      changePolicy(namespaceOf(home, id), { layout: layoutOf(spec.network), mac: spec.mac, from, to: spec }),
    async publish(plan, spec) {
      const folder = join(home.runs, plan.id);
      // The next pause needs a holder that has the new ports.
      await removeTree(join(folder, HELD_FOLDER, "ready"));
      await changeForwards(folder, { target: layoutOf(spec.network).ip, ports: forwardsOf(plan) });
    },

    relay(plan, { to, uid }, signal) {
      const fromVmm: Socket[] = [];
      let opened = 0;
      return {
        sentBytes: () => fromVmm.reduce((bytes, { bytesRead }) => bytes + bytesRead, 0),
        // The other host is connected first, since the guest's devices stand still while its VMM waits for an answer.
        async open(channel) {
          const peer = await openPeer(home, to, { what: "runs", name: uid, part: channel });
          peer.on("error", () => {});
          if (signal.aborted) peer.destroy();
          signal.throwIfAborted();
          signal.addEventListener("abort", () => peer.destroy());
          const name = `relay-${opened++}.sock`;
          const server = await listenForVmm(join(home.runs, plan.id), name, plan.user, signal);
          server.on("connection", (socket) => {
            signal.addEventListener("abort", () => socket.destroy());
            fromVmm.push(socket);
            pipeline(socket, peer, socket, () => {});
          });
          return name;
        },
      };
    },
  };
}

export function namespaceOf(home: Home, id: string): RunNamespace {
  return { folder: join(home.runs, id), pidFile: join(home.runs, id, PID_FILE) };
}
