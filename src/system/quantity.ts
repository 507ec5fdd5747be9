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
