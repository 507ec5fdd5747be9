import type { Disk } from "../../api/disk.ts";
import { Disks } from "../../api/kinds.ts";
import type { MachineImage, MachineImageStatus } from "../../api/machine-image.ts";
import { condition, isDeleting, keyFor } from "../../api/meta.ts";
import { diskName, FINALIZERS, hostNamespace, parentLink, parentOf } from "../../api/names.ts";
import { type Decision, type RunningController, startController } from "../../kube/controller.ts";
import { normal } from "../../kube/events.ts";
import { getConfirmed } from "../../kube/store.ts";
import type { ManagerContext } from "../context.ts";
import { whyUnavailable } from "../host/availability.ts";

export interface SeenImage {
  image: MachineImage;
  /** The host that imports it, or could. */
  hostName?: string;
  /** Its absence is confirmed. */
  disk?: Disk;
}

type ImageAction = { do: "import"; hostName: string } | { do: "delete"; disk: Disk };

export function decideImage({ image, hostName, disk }: SeenImage): Decision<MachineImageStatus, ImageAction> {
  const before = image.status ?? {};
  const notReady = (phase: MachineImageStatus["phase"], reason: string, message: string): MachineImageStatus => ({
    ...{ phase, message, hostName, content: before.content },
    conditions: [condition("Ready", false, reason, message)],
  });

  if (isDeleting(image)) {
    if (!disk) return { status: before, release: true };
    const status = notReady(before.phase, "Terminating", `waiting for host "${hostName}" to remove its copy`);
    return { status, actions: isDeleting(disk) ? [] : [{ do: "delete", disk }] };
  }
  if (!hostName) return { status: notReady("Pending", "NoHost", "waiting for a host to import it") };
  if (!disk) return { status: notReady("Importing", "Importing", "importing"), actions: [{ do: "import", hostName }] };
  const content = disk.status?.content;
  if (!content) return { status: notReady("Importing", "Importing", disk.status?.message ?? "importing") };
  return {
    status: { phase: "Ready", hostName, content, conditions: [condition("Ready", true, "Imported")] },
    event: normal("Imported", `its sha256 is ${content.sha256}`),
  };
}

export function startImageController(context: ManagerContext): RunningController {
  const { api, disks, hosts } = context;
  const controller = startController(context, {
    cache: context.images,
    finalizer: FINALIZERS.image,
    async observe(image): Promise<SeenImage> {
      const hostName = image.status?.hostName ?? hosts.list().find((host) => !whyUnavailable(host))?.metadata.name;
      const disk = hostName
        ? await getConfirmed(api, disks, keyFor(diskName(image), hostNamespace(hostName)))
        : undefined;
      return { image, hostName, disk };
    },
    decide: decideImage,
    act: (action, image) =>
      action.do === "delete"
        ? api.delete(Disks, action.disk)
        : api.create(Disks, {
            metadata: {
              name: diskName(image),
              namespace: hostNamespace(action.hostName),
              ...parentLink(image),
              finalizers: [FINALIZERS.disk],
            },
            spec: { image: image.spec },
          }),
  });
  disks.onChange((disk) => {
    const parent = parentOf(disk);
    if (parent && disk.spec.image) controller.wake(parent.key);
  });
  hosts.onChange(controller.wakeAll);
  return controller;
}
