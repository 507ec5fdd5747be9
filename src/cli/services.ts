import { homeAt } from "../system/home.ts";

export async function manager(): Promise<void> {
  await (await import("../manager/main.ts")).runManager(homeAt());
}

export async function agent(): Promise<void> {
  process.umask(0o077);
  await (await import("../agent/main.ts")).runAgent(homeAt());
}
