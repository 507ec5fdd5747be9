// The one connection that carries every change.
import { type About, BEAT_MS, type Task, type Update } from "../../protocol.ts";
import { cell } from "./cell.ts";
import { applyUpdate, chosenNamespace } from "./objects.ts";
import { call, openSocket, TokenRefused } from "./server.ts";

const RETRY_MS = 1500;

/** `refused` means that the server is a later one, with another token. */
export const connection = cell<"connecting" | "open" | "lost" | "refused">("connecting");
export const about = cell<About | undefined>(undefined);
export const tasks = cell<Task[]>([]);

export function stayConnected(): void {
  const socket = openSocket("/api/live");
  // A link that breaks, as when a laptop sleeps, may never close.
  let silence = setTimeout(reconnect, 3 * BEAT_MS);

  async function reconnect(): Promise<void> {
    clearTimeout(silence);
    socket.onclose = null;
    socket.onmessage = null;
    socket.close();
    if (connection.get() !== "refused") connection.set("lost");
    const failure = await call("GET", "/api/session").catch((error) => error);
    connection.set(failure instanceof TokenRefused ? "refused" : "lost");
    setTimeout(stayConnected, RETRY_MS);
  }

  socket.onclose = reconnect;
  socket.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(reconnect, 3 * BEAT_MS);
    take(JSON.parse(data));
    connection.set("open");
  };
}

function take(update: Update): void {
  if (update.about && !about.get()) {
    const given = update.about.oneNamespace ? update.about.namespace : "";
    chosenNamespace.set(sessionStorage.getItem(`namespace after ${given}`) ?? given);
    chosenNamespace.listen(() => sessionStorage.setItem(`namespace after ${given}`, chosenNamespace.get()));
  }
  if (update.about) about.set(update.about);
  if (update.tasks) tasks.set(update.tasks);
  for (const each of update.kinds ?? []) applyUpdate(each);
}

export function namespaceForNew(): string {
  return chosenNamespace.get() || about.get()?.namespace || "default";
}
