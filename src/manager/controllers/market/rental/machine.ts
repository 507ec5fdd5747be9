import { SERVICES, WORKER_RESERVE_MIB, workerImageName } from "../../../../api/tenancy.ts";
import type { Join } from "../../../../api/v1alpha1/rental.ts";
import type { VirtualMachineSpec } from "../../../../api/v1alpha1/virtual-machine.ts";
import { UNPLACED } from "../../../scheduler/place.ts";

export type Shape = Pick<
  VirtualMachineSpec,
  "cpus" | "memory" | "disk" | "network" | "egress" | "hostSelector" | "hostName" | "vmm"
>;

const WORKER = ["/usr/sbin/hearth-worker"];

/** The reasons for which a VM will not start by waiting a little. */
export const HOPELESS = [
  ...UNPLACED,
  "OverQuota",
  "DiskTooSmall",
  "Unsupported",
  "ImageNotAllowed",
  "NetworkNotAllowed",
  "NoAddress",
];

/** The VM that a warm Snapshot is taken of. It can reach nothing, and is told of no cluster. */
export function templateSpec(version: string, { network: _, ...shape }: Shape): VirtualMachineSpec {
  return {
    ...shape,
    image: workerImageName(version),
    egress: "none",
    userData: "#!/bin/sh\nexec /usr/sbin/hearth-warm-up\n",
    entrypoint: { command: WORKER },
    restartPolicy: "Never",
    stopGraceSeconds: 0,
  };
}

/** The variables are those of guest/worker/usr/sbin/hearth-worker. Images outlive upgrades, so none may change its meaning. */
export function workerSpec(join: Join, shape: Shape): VirtualMachineSpec {
  const env = {
    NODE: join.node,
    SERVER: join.server,
    CA: join.ca,
    TOKEN: join.token,
    PODS: join.pods,
    SUBNET: join.subnet,
    DNS: join.dns ? SERVICES.dns : "",
    RESERVE: `${WORKER_RESERVE_MIB}Mi`,
    ...(join.tunnel && { TUNNEL_NETWORK: join.tunnel.network, TUNNEL_MTU: `${join.tunnel.mtu}` }),
  };
  return {
    ...shape,
    image: workerImageName(join.version),
    entrypoint: {
      command: WORKER,
      env: Object.entries(env).map(([name, value]) => ({ name, value })),
    },
    restartPolicy: "Always",
    stopGraceSeconds: 5,
  };
}
