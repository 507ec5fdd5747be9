import { EndpointSlices } from "../../api/workspaces.ts";
import { ApiError } from "./api.ts";
import type { Transport } from "./transport.ts";

export async function serves(transport: Transport, apiVersion: string, plural: string): Promise<boolean> {
  try {
    const { resources } = await transport.json<{ resources: { name: string }[] }>({ path: `/apis/${apiVersion}` });
    return resources.some(({ name }) => name === plural);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return false;
    throw error;
  }
}

export function isKcp(transport: Transport): Promise<boolean> {
  return serves(transport, EndpointSlices.apiVersion, EndpointSlices.plural);
}
