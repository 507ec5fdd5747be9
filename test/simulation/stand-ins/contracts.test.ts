import { systemClock } from "../../../src/system/clock.ts";
import { apiContract } from "../../contract/api.ts";
import { supervisorContract } from "../../contract/supervisor.ts";
import { MemoryApi } from "./api.ts";
import { MemorySupervisor, PROGRAMS, signalled } from "./supervisor.ts";

const api = new MemoryApi(systemClock);
apiContract(() => ({ api, namespaces: ["here", "there"] }));

const prefix = "hearth-memory-";
const supervisor = new MemorySupervisor(systemClock, prefix);
supervisorContract(() => ({
  supervisor,
  prefix,
  scratch: "/scratch",
  programs: { sleeps: [PROGRAMS.sleeps], missing: ["/no/such/program"], exits: (code) => [PROGRAMS.exits, `${code}`] },
  async kill(pid, signal) {
    for (const name of await supervisor.list()) {
      if (supervisor.living(name)?.pid === pid) supervisor.end(name, signalled(signal));
    }
  },
}));
