/**
 * The fields that a fork inherits. Those that only one VM can have, such as ports, Volumes, host and lifetime, are
 * left out.
 */
export const INHERITED_FIELDS = [
  "cpus",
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
