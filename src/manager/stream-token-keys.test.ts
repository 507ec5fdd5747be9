import { expect, test } from "vitest";
import { bench } from "../../test/simulation/bench.ts";
import { Disks, Secrets, secretData, VirtualMachines } from "../api/kinds.ts";
import { keyOf } from "../api/meta.ts";
import { ANNOTATIONS, parentLink, sshSecretName } from "../api/names.ts";
import { streamTokenKeyOf } from "../protocol/stream-tokens.ts";
import { createManagerContext } from "./context.ts";
import { startStreamTokenKeys } from "./stream-token-keys.ts";

test("a root Disk gets its own VM's token key, and one that claims another VM's UID gets none", async () => {
  const { server, runtime, advance } = bench();
  async function machine(namespace: string) {
    const vm = await server.create(VirtualMachines, { metadata: { name: "web", namespace }, spec: {} });
    const metadata = { name: sshSecretName(vm), namespace, ...parentLink(vm) };
    return {
      uid: vm.metadata.uid,
      secret: await server.create(Secrets, { metadata, data: secretData({ "client-key": namespace }) }),
    };
  }
  const root = (name: string, owner: string) =>
    server.create(Disks, {
      metadata: { name, namespace: "host-a", annotations: { [ANNOTATIONS.virtualMachine]: owner } },
      spec: {},
    });
  const alice = await machine("alice");
  await machine("bob");
  const disks = [await root("real", `/alice/web/${alice.uid}`), await root("forged", `/bob/web/${alice.uid}`)];
  const context = createManagerContext(runtime);
  await advance();
  startStreamTokenKeys(context);
  await advance();
  const keys = disks.map((disk) => server.peek(Disks, keyOf(disk)).metadata.annotations[ANNOTATIONS.passKey]);
  expect(keys).toEqual([streamTokenKeyOf(alice.secret), undefined]);
});
