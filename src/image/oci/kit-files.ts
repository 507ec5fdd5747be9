// What the boot kit needs in a root. It is all at the top, where no link of the image's can redirect it.
import type { RunConfig } from "./manifest.ts";
import { emptyFolder, type Folder, rootOwned } from "./tree.ts";

/** native/guest/system reads this folder. */
const IMAGE_FOLDER = ".hearth-image";
const MOUNT_POINTS = ["dev", "proc", "sys", "run"];

export async function addKitFiles(
  root: Folder,
  config: RunConfig,
  store: (content: Buffer) => Promise<string>,
): Promise<void> {
  const put = (name: string, inode: Folder): unknown => root.entries.set(name, { inode, layer: 0 });
  for (const name of MOUNT_POINTS) if (root.entries.get(name)?.inode.type !== "folder") put(name, emptyFolder());
  if (!root.entries.has("tmp")) put("tmp", emptyFolder(0o1777));
  put(".hearth", emptyFolder());
  // mke2fs makes this one, and would fail on anything else of its name.
  if (root.entries.get("lost+found")?.inode.type !== "folder") put("lost+found", emptyFolder(0o700));
  // Some builders record their temporary folder's 0700, with which only root could run anything.
  root.mode |= 0o555;

  // If a variable is set twice, the last value counts.
  const env = new Map((config.Env ?? []).map((variable) => [variable.split("=", 1)[0], variable]));
  const lists = {
    entrypoint: config.Entrypoint ?? [],
    cmd: config.Cmd ?? [],
    env: [...env.values()].filter((variable) => /^[^=]+=/.test(variable)),
    "working-dir": [config.WorkingDir || "/"],
    user: [config.User || "0"],
    "stop-signal": [config.StopSignal || "SIGTERM"],
  };
  const folder = emptyFolder();
  for (const [name, words] of Object.entries(lists)) {
    const content = Buffer.from(words.map((word) => `${word}\0`).join(""));
    const stored = await store(content);
    folder.entries.set(name, { inode: { type: "file", size: content.length, stored, ...rootOwned(0o644) }, layer: 0 });
  }
  put(IMAGE_FOLDER, folder);
}
