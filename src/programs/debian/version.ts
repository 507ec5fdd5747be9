// The order of Debian's version numbers, as deb-version(7) defines it.

/** Negative when `a` is the earlier version. */
export function compareVersions(a: string, b: string): number {
  const first = partsOf(a);
  const second = partsOf(b);
  return (
    first.epoch - second.epoch ||
    compareParts(first.upstream, second.upstream) ||
    compareParts(first.revision, second.revision)
  );
}

function partsOf(version: string): { epoch: number; upstream: string; revision: string } {
  const [, epoch = "0", upstream = "", revision = ""] = /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/.exec(version) ?? [];
  return { epoch: Number(epoch), upstream, revision };
}

/** A part is a run of non-digits, then a number, and so on. */
function compareParts(a: string, b: string): number {
  const first = a.split(/(\d+)/);
  const second = b.split(/(\d+)/);
  for (let index = 0; index < Math.max(first.length, second.length); index += 2) {
    const order =
      compareText(first[index] ?? "", second[index] ?? "") ||
      Number(BigInt(first[index + 1] ?? 0) - BigInt(second[index + 1] ?? 0));
    if (order !== 0) return order;
  }
  return 0;
}

function compareText(a: string, b: string): number {
  for (let index = 0; index < Math.max(a.length, b.length); index++) {
    const order = weightOf(a[index]) - weightOf(b[index]);
    if (order !== 0) return order;
  }
  return 0;
}

/** A tilde sorts before the end of the text, then come letters, and then everything else. */
function weightOf(character: string | undefined): number {
  if (character === undefined) return 0;
  if (character === "~") return -1;
  return character.charCodeAt(0) + (/[a-z]/i.test(character) ? 0 : 256);
}
