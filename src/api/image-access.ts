import type { MachineImageSpec } from "./v1alpha1/machine-image.ts";

/** Takes [NAMESPACE/]NAME apart. */
export function parseReference(reference: string): { namespace: string; name: string } {
  const [name = "", namespace = "default"] = reference.split("/").reverse();
  return { namespace, name };
}

/** The namespace of the VM or Volume that an image is a copy of, if it is one. */
export function sourceNamespace({ fromVirtualMachine, fromVolume }: MachineImageSpec): string | undefined {
  const source = fromVirtualMachine ?? fromVolume;
  return source && parseReference(source).namespace;
}

/** The only namespaces that may use an image, if not all may. A copy of a VM or Volume holds its secrets. */
export function imageNamespaces(spec: MachineImageSpec): string[] | undefined {
  if (spec.namespaces) return spec.namespaces.includes("*") ? undefined : spec.namespaces;
  const own = sourceNamespace(spec);
  return own ? [own] : undefined;
}
