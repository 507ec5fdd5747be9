/**
 * The fields that a fork inherits. Those that only one VM can have, such as ports, Volumes, host and lifetime, are
 * left out. Of the mounts, a Snapshot keeps only those of its own Volumes.
 */
export const INHERITED_FIELDS = [
  "cpus",
  "maxCpus",
  "maxMemory",
  "user",
  "mounts",
  "display",
  "accelerator",
  "credentials",
  "entrypoint",
  "network",
  "egress",
  "allow",
  "restartPolicy",
  "stopGraceSeconds",
  "onDrain",
] as const;
