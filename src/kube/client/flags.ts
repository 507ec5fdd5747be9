// Command lines of Kubernetes' own programs.
export type Flags = Record<string, string | number | boolean>;

export function flagWords(flags: Flags): string[] {
  return Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
}

/** Spares an idle API server work that nothing reads. */
export const QUIET_API_SERVER: Flags = {
  // With etcd 3.4 this feature fails, and logs that for each kind, each minute.
  "feature-gates": "SizeBasedListCostEstimate=false",
  "etcd-count-metric-poll-period": 0,
  "etcd-db-metric-poll-interval": 0,
  profiling: false,
};
