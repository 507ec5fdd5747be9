export interface VaultOwner {
  workspace?: string;
  namespace: string;
  name: string;
  uid: string;
}

/** One cluster's entries, as text, by node. A failure is never reported as an absence. */
export interface VaultStore {
  read(node: string): Promise<string | undefined>;
  /** Leaves an existing entry as it is. */
  add(node: string, text: string): Promise<void>;
  list(): Promise<string[]>;
  /** Already gone counts as done. */
  remove(node: string): Promise<void>;
}
