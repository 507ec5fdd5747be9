export const MIB = 2 ** 20;
export const GIB = 2 ** 30;

const UNITS: Record<string, number> = {
  Ti: 2 ** 40,
  Gi: GIB,
  Mi: MIB,
  Ki: 2 ** 10,
  T: 1e12,
  G: 1e9,
  M: 1e6,
  k: 1e3,
};

/** A Kubernetes quantity that has a unit. A bare number is nearly always a mistake for Mi or Gi. */
export const SIZE_PATTERN = "^([0-9]+[.]?[0-9]*)([KMGT]i|[kMGT])$";

export function parseBytes(size: string): number {
  const [, amount, unit = ""] = new RegExp(SIZE_PATTERN).exec(size) ?? [];
  const scale = UNITS[unit];
  if (!scale) throw new Error(`"${size}" is not a size; write it with a unit, such as 512Mi or 2Gi`);
  return Math.ceil(Number(amount) * scale);
}

/** Guests get memory and disks in whole mebibytes, rounded up. */
export function wholeMebibytes(size: string): number {
  return Math.ceil(parseBytes(size) / MIB) * MIB;
}

export function formatBytes(bytes: number): string {
  return bytes % GIB === 0 ? `${bytes / GIB}Gi` : `${Math.ceil(bytes / MIB)}Mi`;
}

const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, "": 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** Reads any Kubernetes quantity. The result is in thousandths, so that sums of CPU are exact. */
export function parseQuantity(text: string): number {
  const [, amount = "0", suffix = ""] = /^([+-]?[\d.]+(?:[eE][+-]?\d+)?)([a-zA-Z]*)$/.exec(text) ?? [];
  const scale = suffix.endsWith("i")
    ? 1024 ** ("KMGTPE".indexOf(suffix.charAt(0)) + 1) * 1000
    : 10 ** ((DECIMAL[suffix] ?? 0) + 3);
  return Math.round(Number(amount) * scale);
}

/** For a measured amount, which need not be exact. */
export function roughBytes(bytes: number): string {
  const [unit = "", scale = 1] =
    Object.entries(UNITS).find(([name, size]) => name.endsWith("i") && bytes >= size) ?? [];
  const amount = bytes / scale;
  return `${Number(amount.toFixed(unit && amount < 10 ? 1 : 0))}${unit}`;
}
