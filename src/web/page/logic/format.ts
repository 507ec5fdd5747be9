const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

export function bytesText(bytes: number): string {
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${BYTE_UNITS[power]}`;
}

/** In its largest unit, as kubectl gives an age. */
export function durationText(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 2 * 86_400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/** Exactly, in the largest unit that divides it. */
export function intervalText(seconds: number): string {
  const units = { day: 86_400, hour: 3600, minute: 60 };
  const [unit, length] = Object.entries(units).find(([, each]) => seconds % each === 0) ?? ["second", 1];
  return countText(seconds / length, unit);
}

export function countText(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

export function priceText(amount: number | undefined): string | undefined {
  return amount?.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 });
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function labelTexts(labels: Record<string, string> | undefined): string[] {
  return Object.entries(labels ?? {}).map(([name, value]) => `${name}=${value}`);
}

/** From a message such as "Downloading (42%)". */
export function percentIn(message: string | undefined): number | undefined {
  const percent = /\((\d{1,3})%\)/.exec(message ?? "")?.[1];
  return percent === undefined ? undefined : Number(percent);
}
