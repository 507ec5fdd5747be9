// The commands that show what a namespace may use.

import { formatAmount } from "../../api/quota.ts";
import { READY_MADE_IMAGES } from "../../api/ready-made-images.ts";
import type { CatalogStatus } from "../../api/v1alpha1/catalog.ts";
import { connect } from "../../client/index.ts";
import { formatBytes } from "../../system/quantity.ts";
import { table } from "../output/table.ts";
import type { GlobalOptions } from "../usage.ts";
import { waitOn } from "../waiting.ts";

type Options = GlobalOptions & { timeout: number };

export async function quotaCommand(options: GlobalOptions): Promise<void> {
  const rows = (await (await connect(options)).quota()).map(({ resource, measure, used, hard, quota = "-" }) => [
    resource,
    formatAmount(measure, used),
    hard === undefined ? "-" : formatAmount(measure, hard),
    quota,
  ]);
  console.log(table([["RESOURCE", "USED", "LIMIT", "QUOTA"], ...rows]));
}

export async function listImagesCommand(options: Options): Promise<void> {
  const { images = [] } = await openCatalog(options);
  const rows = images.map(({ name, boot, architecture, sizeBytes, recommendedMemory }) => [
    name,
    boot,
    architecture,
    formatBytes(sizeBytes),
    recommendedMemory,
  ]);
  console.log(table([["NAME", "BOOT", "ARCHITECTURE", "SIZE", "MEMORY"], ...rows]));
  const others = READY_MADE_IMAGES.filter(({ name }) => !images.some((image) => image.name === name));
  if (others.length === 0) return;
  const offers = others.map(({ name, title, spec }) => [name, title, spec.url ? new URL(spec.url).host : "built here"]);
  console.log(`\n${table([["READY-MADE", "DESCRIPTION", "SOURCE"], ...offers])}`);
  console.error('\nAn administrator gets one with "hearth image import NAME", or by using it in "hearth run --image".');
}

export async function listNetworksCommand(options: Options): Promise<void> {
  const { networks = [] } = await openCatalog(options);
  if (networks.length === 0) return console.error("No Network is open to this namespace. Each VM has a private one.");
  const rows = networks.map(({ name, cidr = "a LAN's", egress }) => [name, cidr, egress]);
  console.log(table([["NAME", "ADDRESSES", "EGRESS"], ...rows]));
}

async function openCatalog(options: Options): Promise<CatalogStatus> {
  const hearth = await connect(options);
  let catalog: CatalogStatus = {};
  await waitOn(
    hearth.namespace,
    options.timeout,
    async (wait) => {
      catalog = await hearth.catalog(wait);
    },
    "the Catalog of",
  );
  if (catalog.message) console.error(`Warning: ${catalog.message}`);
  return catalog;
}
