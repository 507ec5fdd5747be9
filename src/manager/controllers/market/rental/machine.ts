import { SERVICES, WORKER_RESERVE_MIB, workerImageName } from "../../../../api/tenancy.ts";
import type { Join } from "../../../../api/v1alpha1/rental.ts";
import type { VirtualMachineSpec } from "../../../../api/v1alpha1/virtual-machine.ts";

export type Shape = Pick<
  VirtualMachineSpec,
  "cpus" | "memory" | "disk" | "network" | "egress" | "hostSelector" | "hostName" | "vmm"
>;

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
      command: ["/usr/sbin/hearth-worker"],
      env: Object.entries(env).map(([name, value]) => ({ name, value })),
    },
    restartPolicy: "Always",
    stopGraceSeconds: 5,
  };
}
