// Users can't list MachineImages or Networks, which would show them other namespaces'. A Catalog lists their own.

import { imageNamespaces } from "../../../api/image-access.ts";
import { condition, isDeleting, isReady, type KubeObject } from "../../../api/meta.ts";
import type { Catalog, CatalogStatus } from "../../../api/v1alpha1/catalog.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { usableImage } from "../machine-image/usable.ts";
import { admits } from "../network/usable.ts";
import { isOfferedTo } from "../shared-folder/usable.ts";

/** This keeps a Catalog far below the size that an object may have. */
const MOST_LISTED = 1000;

const byName = (a: KubeObject, b: KubeObject): number => (a.metadata.name < b.metadata.name ? -1 : 1);

export function startCatalogController(context: ManagerContext): RunningController {
  const controller = startController(context, {
    cache: context.catalogs,
    paced: true,
    observe: (catalog) => observeCatalog(context, catalog),
    decide: (status) => ({ status }),
    act: async (_action: never) => {},
  });
  context.images.onChange((image, previous) => (isReady(image) || isReady(previous)) && controller.enqueueAll());
  const onEdit = (before: KubeObject | undefined, after: KubeObject | undefined): void => {
    if (before?.metadata.generation !== after?.metadata.generation) controller.enqueueAll();
  };
  context.networks.track(onEdit);
  context.sharedFolders.track(onEdit);
  return controller;
}

async function observeCatalog(context: ManagerContext, catalog: Catalog): Promise<CatalogStatus> {
  const offered = context.images
    .list()
    .filter(({ spec }) => imageNamespaces(spec)?.includes(fullNamespace(catalog)) ?? true);
  const images: CatalogStatus["images"] = [];
  for (const { metadata } of offered.sort(byName)) {
    const content = await usableImage(context, metadata.name, catalog);
    if (isBlocker(content)) continue;
    const { boot, architecture, sizeBytes, recommendedMemory } = content;
    images.push({ name: metadata.name, boot, architecture, sizeBytes, recommendedMemory });
  }
  const networks = context.networks
    .list()
    .filter((network) => !isDeleting(network) && admits(network, catalog))
    .sort(byName)
    .map(({ metadata, spec }) => ({
      name: metadata.name,
      cidr: spec.cidr,
      egress: spec.bridge ? ("all" as const) : (spec.egress ?? "internet"),
    }));
  const folders = context.sharedFolders
    .list()
    .filter((folder) => isOfferedTo(folder, catalog))
    .sort(byName)
    .map(({ metadata, spec }) => ({ name: metadata.name, hostName: spec.hostName, readOnly: spec.readOnly }));
  const isCut = Math.max(images.length, networks.length, folders.length) > MOST_LISTED;
  return {
    images: images.slice(0, MOST_LISTED),
    networks: networks.slice(0, MOST_LISTED),
    folders: folders.slice(0, MOST_LISTED),
    message: isCut ? `only the first ${MOST_LISTED} of each kind are listed` : undefined,
    conditions: [condition("Ready", true, "Ready")],
  };
}
