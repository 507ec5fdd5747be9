import { WORKER_PACKAGES } from "../../programs/tree/recipe.ts";

/** With the tree, the version of Kubernetes and the files in guest/worker, this names an image. Raise `revision` when the code makes a different one. */
export const RECIPE = {
  revision: 3,
  packages: WORKER_PACKAGES,
  root: { sizeMiB: 640, journalMiB: 16, inodes: 40_960 },
};
