import { expect, test } from "vitest";
import { refuseIfHandedOver } from "./holder.ts";

const shared = { metadata: {}, spec: { volume: { remote: { endpoint: "iscsi://192.0.2.1:3260/disk/1" } } } };
const confirm = (cached, live) =>
  refuseIfHandedOver({ namespace: "host-a", disks: { get: () => cached }, api: { get: async () => live } }, ["root"]);

test("a copy of a shared disk is trusted only if this host still has the disk", async () => {
  await expect(confirm(shared, shared)).resolves.toBeUndefined();
  for (const live of [undefined, { ...shared, metadata: { deletionTimestamp: "now" } }])
    await expect(confirm(shared, live)).rejects.toThrow("its VM went to another host");
});

test("a copy of a local disk needs no such check", async () => {
  await expect(confirm({ metadata: {}, spec: { volume: {} } }, undefined)).resolves.toBeUndefined();
});
