import { expect, test } from "vitest";
import { refuseIfHandedOver } from "./holder.ts";

const SHARED = { endpoint: "iscsi://192.0.2.1:3260/disk/1" };
const confirm = (record, live) =>
  refuseIfHandedOver({ namespace: "host-a", diskStore: { read: async () => record }, api: { get: async () => live } }, [
    "root-0123456789-disk",
  ]);

test("a copy of a shared disk is trusted only if this host still has the disk", async () => {
  await expect(confirm(SHARED, { metadata: {} })).resolves.toBeUndefined();
  for (const live of [undefined, { metadata: { deletionTimestamp: "now" } }])
    await expect(confirm(SHARED, live)).rejects.toThrow("went to another host");
});

test("a copy of a local disk needs no such check", async () => {
  await expect(confirm({}, undefined)).resolves.toBeUndefined();
});
