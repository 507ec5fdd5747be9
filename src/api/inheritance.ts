/** What only one VM can have stays behind, such as its ports, Volumes, place and lifetime. */
export const INHERITED_FIELDS = [
  "cpus",
  "display",
  "accelerator",
  "credentials",
  "entrypoint",
  "network",
  "egress",
  "restartPolicy",
  "stopGraceSeconds",
  "onDrain",
] as const;
