// Sends every open page all objects, and then their changes in batches. All pages share one set of watches.
import type { WebSocket } from "ws";
import { kind } from "../../api/kinds.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { Session } from "../../client/session.ts";
import { type About, BEAT_MS, KIND_NAMES, type Update } from "../protocol.ts";
import type { Tasks } from "./tasks.ts";
import { watchKind } from "./watch.ts";

const BATCH_MS = 150;
/** A page that is this far behind is dropped, and gets the present state when it comes back. */
const MOST_UNSENT_BYTES = 128 * 2 ** 20;

interface SelfReview extends KubeObject {
  status?: { userInfo?: { username?: string } };
}

const SelfReviews = kind<SelfReview>("SelfSubjectReview", "selfsubjectreviews", false, "authentication.k8s.io/v1");

/** Returns the function that takes on a page. */
export function startFeed(
  session: Session,
  tasks: Tasks,
  oneNamespace: boolean,
  signal: AbortSignal,
): (page: WebSocket) => void {
  const pages = new Set<WebSocket>();
  const about: About = { server: session.connection.server, namespace: session.namespace, oneNamespace };
  let due = false;
  let tasksChanged = false;

  function broadcast(update: Update): void {
    const text = JSON.stringify(update);
    for (const page of pages) {
      if (page.bufferedAmount > MOST_UNSENT_BYTES) page.terminate();
      else page.send(text);
    }
  }

  function flush(): void {
    const kinds = watches.flatMap((watch) => watch.takeChanges() ?? []);
    if (pages.size > 0) broadcast({ kinds, tasks: tasksChanged ? tasks.list() : undefined });
    due = false;
    tasksChanged = false;
  }

  function schedule(): void {
    if (!due) setTimeout(flush, BATCH_MS);
    due = true;
  }

  /** The name is only for show, so the console does without it. */
  async function learnUser(): Promise<void> {
    const review = await session.api.create(SelfReviews, { metadata: {} }).catch(() => undefined);
    about.user = review?.status?.userInfo?.username;
    if (about.user) broadcast({ about });
  }

  const watches = KIND_NAMES.map((name) => watchKind(session, name, schedule, signal));
  tasks.onChange(() => {
    tasksChanged = true;
    schedule();
  });
  const beat = setInterval(() => broadcast({}), BEAT_MS);
  signal.addEventListener("abort", () => clearInterval(beat));

  return (page) => {
    const first: Update = { about, kinds: watches.map((watch) => watch.everything()), tasks: tasks.list() };
    page.send(JSON.stringify(first));
    pages.add(page.on("close", () => pages.delete(page)));
    if (!about.user) void learnUser();
  };
}
