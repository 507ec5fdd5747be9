// An edit as a list of changed fields, so that it can be laid over an object that has changed in other ways since.

export interface Change {
  keys: string[];
  /** Undefined removes the field. */
  value: unknown;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A null counts as missing, as it does in a merge patch. */
export function valueAt(root: unknown, keys: string[]): unknown {
  let value = root;
  for (const key of keys) value = isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  return value ?? undefined;
}

/** A copy with the change made. A removal creates none of the objects above its field. */
export function withChange<T>(root: T, { keys, value }: Change): T {
  const [key, ...rest] = keys;
  if (key === undefined) return value as T;
  if (value === undefined && valueAt(root, keys) === undefined) return root;
  const record: Record<string, unknown> = isRecord(root) ? root : {};
  const inner = withChange(valueAt(record, [key]), { keys: rest, value });
  if (inner !== undefined) return { ...record, [key]: inner } as T;
  return Object.fromEntries(Object.entries(record).filter(([name]) => name !== key)) as T;
}

export function withChanges<T>(root: T, changes: Change[]): T {
  return changes.reduce(withChange<T>, root);
}

/** A list counts as one value, since a merge patch replaces it whole. */
export function changesBetween(before: unknown, after: unknown, keys: string[] = []): Change[] {
  if (!isComparedByField(before, after, keys)) return isSame(before, after) ? [] : [{ keys, value: after }];
  return fieldsOf(before, after).flatMap((key) =>
    changesBetween(valueAt(before, [key]), valueAt(after, [key]), [...keys, key]),
  );
}

/** The changes whose fields someone else has given another value since `before`. */
export function collisions(changes: Change[], before: unknown, latest: unknown): Change[] {
  return changes.filter(({ keys, value }) => {
    const theirs = valueAt(latest, keys);
    return !isSame(theirs, valueAt(before, keys)) && !isSame(theirs, value);
  });
}

function isComparedByField(before: unknown, after: unknown, keys: string[]): boolean {
  if (before !== undefined && !isRecord(before)) return false;
  if (isRecord(after)) return before !== undefined || Object.keys(after).length > 0;
  // Labels and annotations are removed one by one, since some annotations are never shown.
  return after === undefined && keys.length === 2 && keys[0] === "metadata";
}

function fieldsOf(one: unknown, other: unknown): string[] {
  return [...new Set([...Object.keys(one ?? {}), ...Object.keys(other ?? {})])];
}

function isSame(one: unknown, other: unknown): boolean {
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, index) => isSame(item, other[index]));
  if (isRecord(one) && isRecord(other))
    return fieldsOf(one, other).every((key) => isSame(valueAt(one, [key]), valueAt(other, [key])));
  return one === other;
}
