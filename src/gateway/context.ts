import type { Hearth } from "../client/hearth.ts";
import type { Guests } from "./envd/guests.ts";
import type { Keys } from "./keys.ts";
import type { Sandboxes } from "./sandboxes.ts";
import type { Templates } from "./templates.ts";

/** What every call is served with. None of it must outlast the process. */
export interface Gateway {
  hearth: Hearth;
  /** Guests' ports are at PORT-ID.DOMAIN. It may end in a port. */
  domain: string;
  keys: Keys;
  sandboxes: Sandboxes;
  templates: Templates;
  guests: Guests;
}
