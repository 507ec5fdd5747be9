// Runs once, before any test that uses real programs.
import { setup } from "../../src/cache/setup.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { ensurePackages } from "./apt.ts";

export default async function prepareMachine(): Promise<void> {
  await setup(cacheFolder(), console.error);
  await ensurePackages({ iproute2: "ip", nftables: "nft", "openssh-client": "ssh-keygen", e2fsprogs: "mke2fs" });
}
