import { EndpointSlices } from "../../api/workspaces.ts";
import { ApiError } from "./api.ts";
import type { Transport } from "./transport.ts";

export async function servedPlurals(transport: Transport, apiVersion: string): Promise<string[]> {
  try {
    const { resources } = await transport.json<{ resources: { name: string }[] }>({ path: `/apis/${apiVersion}` });
    return resources.map(({ name }) => name);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return [];
    throw error;
  }
}

export async function serves(transport: Transport, apiVersion: string, plural: string): Promise<boolean> {
  return (await servedPlurals(transport, apiVersion)).includes(plural);
}

export function isKcp(transport: Transport): Promise<boolean> {
  return serves(transport, EndpointSlices.apiVersion, EndpointSlices.plural);
}
