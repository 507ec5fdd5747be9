import { expect, test, vi } from "vitest";
import { Secrets } from "../api/kinds.ts";
import { fenceOutside } from "./outside.ts";

test("a manager that has lost the lead writes to no tenant or provider", async () => {
  const write = vi.fn(async () => {});
  const api = { create: write, patch: write, replaceStatus: write, delete: write };
  const link = { api, apply: write, approve: write, evict: write };
  let leads = true;
  const outside = fenceOutside({ tenant: () => link, provider: async () => ({ api }) }, (attempt) =>
    leads ? attempt() : Promise.reject(new Error("deposed")),
  );
  const tenant = outside.tenant({});
  const provider = await outside.provider("");
  const writes = [tenant.apply, tenant.approve, tenant.evict, tenant.api.delete, provider.api.create];
  for (const each of writes) await each(Secrets, {});
  leads = false;
  for (const each of writes) await expect(each(Secrets, {})).rejects.toThrow("deposed");
  expect(write).toHaveBeenCalledTimes(writes.length);
});
