import type { MachineImageSpec } from "./v1alpha1/machine-image.ts";

/** Takes [NAMESPACE/]NAME apart. */
export function parseReference(reference: string): { namespace: string; name: string } {
  const [name = "", namespace = "default"] = reference.split("/").reverse();
  return { namespace, name };
}

/** The only namespaces that may use an image, if not all may. A copy of a VM holds that VM's secrets. */
export function imageNamespaces({ namespaces, fromVirtualMachine }: MachineImageSpec): string[] | undefined {
  if (namespaces) return namespaces.includes("*") ? undefined : namespaces;
  return fromVirtualMachine ? [parseReference(fromVirtualMachine).namespace] : undefined;
}
