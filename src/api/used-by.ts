const MOST_NAMED = 3;

/** The value of status.usedBy. While an object has one, the API server refuses to delete it. */
export function usedBy(users: string[]): string | undefined {
  const sorted = [...new Set(users)].sort();
  const named = sorted.slice(0, MOST_NAMED).join(", ");
  return sorted.length > MOST_NAMED ? `${named} and others` : named || undefined;
}
