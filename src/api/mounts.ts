// The folders and Volumes that a guest has mounted for it.

/** An absolute path other than the root, with no doubled or final slash and no control character. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: it refuses them
export const MOUNT_PATH = /^(\/[^/\x00-\x1f]+)+$/;

/** The kernel or hearth keeps files there. In a shared folder, hearth would overwrite the host's. */
export const RESERVED_PATH =
  /[/][.][.]?([/]|$)|^[/](dev|proc|sys|[.]hearth|run[/]hearth|etc[/]ssh|etc[/]sudoers[.]d)([/]|$)|^[/](etc|run)$/;

/** The uid that has a folder's files, or a newly formatted Volume, in the guest. */
export function ownerOf(mount: { uid?: number }, { user }: { user?: { uid: number } }): number {
  return mount.uid ?? user?.uid ?? 0;
}

export function foldersOf(spec: { mounts?: { folder?: string }[] } | undefined): string[] {
  return (spec?.mounts ?? []).flatMap(({ folder }) => folder ?? []);
}
