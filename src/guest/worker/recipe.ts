import { KUBERNETES_MINOR } from "../../api/tenancy.ts";
import { WORKER_PACKAGES } from "../../programs/tree/recipe.ts";

/** With the tree and the files in guest/worker, this names an image. Raise `revision` when the code makes a different one. */
export const RECIPE = {
  revision: 2,
  kubernetes: KUBERNETES_MINOR,
  packages: WORKER_PACKAGES,
  root: { sizeMiB: 640, journalMiB: 16, inodes: 40_960 },
};
