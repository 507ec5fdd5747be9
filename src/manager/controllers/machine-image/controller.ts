import { Disks, Secrets } from "../../../api/kinds.ts";
import { keyFor, keyOf, ownedBy } from "../../../api/meta.ts";
import { DOCKER_CONFIG, diskName, FINALIZERS, hostNamespace, parentLink, parentOf } from "../../../api/names.ts";
import type { MachineImage } from "../../../api/v1alpha1/machine-image.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import type { ManagerContext } from "../../context.ts";
import { decideImage, type ImageAction } from "./decide.ts";
import { createImageObserver } from "./observe.ts";

export function startImageController(context: ManagerContext): RunningController {
  const { api, disks, hosts, secrets } = context;

  async function act(action: ImageAction, image: MachineImage): Promise<unknown> {
    const named = { name: diskName(image), ...parentLink(image) };
    switch (action.do) {
      case "import":
        return api.create(Disks, {
          metadata: { ...named, namespace: hostNamespace(action.order.hostName), finalizers: [FINALIZERS.disk] },
          spec: { image: action.order.image },
        });
      case "copyLogin":
        return api.create(Secrets, {
          metadata: { ...named, namespace: action.disk.metadata.namespace, ownerReferences: ownedBy(action.disk) },
          data: { [DOCKER_CONFIG]: action.dockerConfig },
        });
      case "dropLogin": {
        const copy = secrets.get(keyOf(action.disk));
        return copy && api.delete(Secrets, copy);
      }
      case "delete":
        return api.delete(Disks, action.disk);
    }
  }

  const controller = startController(context, {
    cache: context.images,
    finalizer: FINALIZERS.image,
    observe: createImageObserver(context),
    decide: decideImage,
    act,
  });
  disks.onChange((disk) => {
    const parent = parentOf(disk);
    if (parent && disk.spec.image) controller.enqueue(parent.key);
  });
  context.volumes.onChange(({ spec, status }) => {
    const image = spec.image ? context.images.get(keyFor(spec.image)) : undefined;
    if (!image || !status?.hostName || status.sizeBytes !== undefined) return;
    if (!disks.get(keyFor(diskName(image), hostNamespace(status.hostName)))) controller.enqueue(keyOf(image));
  });
  hosts.onChange(controller.enqueueAll);
  return controller;
}
