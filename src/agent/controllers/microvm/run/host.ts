import type { Home, HomeConfig } from "../../../../system/home.ts";
import type { Accelerator } from "../../../../vmm/driver.ts";
import type { HostVmms } from "../../../../vmm/host.ts";
import type { DiskStore } from "../../disk/store.ts";

/** What this host gives every run. */
export interface RunHost {
  home: Home;
  config: HomeConfig;
  kit: string;
  diskStore: DiskStore;
  accelerator: Accelerator;
  vmms: HostVmms;
  /** Why guests get the VMM's user-mode network. */
  noPrivateNetwork?: string;
}
