// The facts that differ between CPU architectures. hearth runs only on x86-64, so the table has one row.
// A port must also adapt src/guest/kit/kernel.ts, and add a file beside native/sys/numbers_amd64.go.

const X86_64 = {
  /** In messages. */
  title: "x86-64",
  /** As Node's `process.arch`. */
  node: "x64",
  /** As `uname -m`, and in the names of QEMU's and Firecracker's programs. */
  kernel: "x86_64",
  debian: "amd64",
  /** As Go, Kubernetes and container images name it. */
  go: "amd64",
  /** The folder of its libraries, under usr/lib. */
  triplet: "x86_64-linux-gnu",
  loader: "ld-linux-x86-64.so.2",
  qemuPackage: "qemu-system-x86",
  serialConsole: "ttyS0",
} as const;

export const ARCHITECTURE = X86_64;
