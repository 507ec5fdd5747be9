export type Backend = "builtin" | "systemd";
export type RestartPolicy = "Never" | "OnFailure" | "Always";

export interface UnitLimits {
  memoryMaxBytes?: number;
  /** 1 to 10000, where 100 is an ordinary share. */
  cpuWeight?: number;
  cpuQuotaPercent?: number;
  tasksMax?: number;
}

/** Everything a supervisor needs to run one process. Paths are absolute. */
export interface UnitSpec {
  name: string;
  description?: string;
  /** Reaches the process byte for byte. The first word is the program's path. */
  argv: string[];
  /** The whole environment, byte for byte. It may hold secrets. */
  env: Record<string, string>;
  /** Entered before privileges are dropped, so `user` needs no rights on the folders above it. */
  workDir: string;
  user?: { uid: number; gid: number; groups: number[] };
  restartPolicy: RestartPolicy;
  /** Opaque. Reported back in `Unit` for as long as the unit is known. */
  restartKey: string;
  stop: { signal: string; graceSeconds: number };
  limits: UnitLimits;
  /**
   * Appended to, with mode 0600. A file that would pass half of `capBytes` is renamed to
   * `<path>.1` and begun again, so the pair stays within the cap. Both streams may name one file.
   */
  output: { stdout: string; stderr: string; capBytes: number };
  /** A group within this installation's own. It goes with its last unit. */
  slice?: string;
  privateHostname?: string;
  after?: string[];
  wants?: string[];
  fdStore?: number;
}

/** Tells one start of a unit from every other, whatever pids the kernel reuses. */
export interface Identity {
  hostBootID: string;
  invocationID: string;
  pid: number;
  startTicks: number;
}

export type Ending =
  | { cause: "exited"; code: number }
  | { cause: "signalled"; signal: number }
  | { cause: "oom" }
  /** The program never ran: it is missing, its folder is, or the like. */
  | { cause: "unstartable"; message: string }
  /** It was active when the host went down. */
  | { cause: "rebooted" }
  /** It is gone, and nothing recorded how it ended. */
  | { cause: "vanished" };

interface Known {
  restartKey: string;
  /** How often the restart policy has started it again since `start`. */
  restarts: number;
  /** The `UnitSpec` options that this host can't enforce, such as "limits.memoryMax" or "fdStore". */
  unenforced: string[];
  /** Whether `markShutdown` was called since `start`. */
  shutdown: boolean;
}

export type Unit =
  /** Never started, or removed. */
  | { state: "absent" }
  | (Known & { state: "starting" })
  | (Known & { state: "running" | "stopping"; identity: Identity })
  /** Waiting out the backoff before its restart policy starts it again. */
  | (Known & { state: "restarting"; ending: Ending })
  /** No process of it is left. It stays so, across reboots too, until `start` or `remove`. */
  | (Known & { state: "ended"; ending: Ending; identity?: Identity });

/**
 * Runs processes that are not children of any hearth process. Several processes may use one
 * installation's supervisor at once. Every call is safe to repeat, and rejects when the answer
 * is not known: "absent" and "ended" are never guesses.
 */
export interface Supervisor {
  readonly backend: Backend;
  inspect(name: string): Promise<Unit>;
  /** The names of this installation's units that are not absent. */
  list(): Promise<string[]>;
  /** Starts an absent or ended unit, and leaves any other alone. Once it resolves, `inspect` sees the new start. */
  start(spec: UnitSpec): Promise<void>;
  /** Begins a stop and returns: the unit's signal, then SIGKILL after its grace, children included. */
  stop(name: string): Promise<void>;
  /** Changes these limits of a running unit, until its process ends. One that this host can't enforce is left out. */
  setLimits(name: string, limits: UnitLimits): Promise<void>;
  /** Notes durably that the unit's coming end is hearth shutting down. It signals nothing. */
  markShutdown(name: string): Promise<void>;
  /** Forgets an ended unit and frees all it held, bar its output files. Rejects while it is active. */
  remove(name: string): Promise<void>;
  /** Reports each unit that may have changed, or undefined when any may have. Returns a function that ends it. */
  watch(onChange: (name: string | undefined) => void): () => void;
  /** Lets go of connections. Units are unaffected. */
  close(): void;
}

export interface SupervisorOptions {
  /** A private folder for this installation's unit records. */
  folder: string;
  /** Begins the name of each of this installation's units, such as "hearth-1a2b3c4d-". */
  prefix: string;
}

export function isActive(unit: Unit): boolean {
  return unit.state !== "absent" && unit.state !== "ended";
}
