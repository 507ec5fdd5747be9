// The paths at which a guest may be given a folder or a Volume.

/** An absolute path other than the root, with no doubled or final slash and no control character. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: it refuses them
export const MOUNT_PATH = /^(\/[^/\x00-\x1f]+)+$/;

export const RESERVED_PATH = /[/][.][.]?([/]|$)|^[/](dev|proc|sys|[.]hearth)([/]|$)/;
