// What every store behind a cluster's vault must do.
import { expect, test } from "vitest";
import type { VaultStore } from "../../src/manager/controllers/cluster/vault/store.ts";

/** `open` gives the empty store of a new cluster of this name. */
export function vaultContract(open: (cluster: string) => Promise<VaultStore>): void {
  test("it starts empty, and removing what is not there is done", async () => {
    const store = await open("empty");
    await store.remove("empty-node1");
    expect([await store.list(), await store.read("empty-node1")]).toEqual([[], undefined]);
  });

  test("an entry is kept as it was first written, until it is removed", async () => {
    const store = await open("one");
    const text = '{"odd":"é\\n\'$x"}';
    await store.add("one-node1", text);
    await store.add("one-node1", "late");
    expect(await store.read("one-node1")).toBe(text);
    await store.remove("one-node1");
    expect([await store.list(), await store.read("one-node1")]).toEqual([[], undefined]);
    await store.add("one-node1", "again");
    expect(await store.read("one-node1")).toBe("again");
  });

  test("of writers that race, one wins and none fails", async () => {
    const store = await open("race");
    await Promise.all(["a", "b", "c"].map((text) => store.add("race-node1", text)));
    expect(["a", "b", "c"]).toContain(await store.read("race-node1"));
  });

  test("each cluster sees only its own", async () => {
    const first = await open("first");
    const second = await open("second");
    for (const node of ["node1", "node2"]) await first.add(node, node);
    await second.add("node1", "other");
    await second.remove("node2");
    expect([(await first.list()).sort(), await second.list(), await first.read("node1")]).toEqual([
      ["node1", "node2"],
      ["node1"],
      "node1",
    ]);
  });
}
