import { isRestored } from "../../../api/health.ts";
import { Secrets, secretBytes } from "../../../api/kinds.ts";
import { keyFor, keyOf } from "../../../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../../api/names.ts";
import type { BackupSchedule } from "../../../api/v1alpha1/backup-schedule.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { anySignal } from "../../../system/abort.ts";
import { messageOf } from "../../../system/errors.ts";
import { decodeText } from "../../../system/text.ts";
import type { ManagerContext } from "../../context.ts";
import type { Outside } from "../../outside.ts";
import { type Attempt, decideSchedule } from "./decide.ts";

/** Others, such as RESTIC_PASSWORD_COMMAND, would let a Secret run a program. */
const SETTING = /^(RESTIC_PASSWORD|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|DEFAULT_REGION))$/;

export function startBackupScheduleController(context: ManagerContext, outside: Outside): RunningController {
  const { api, backupSchedules, clock, hosts } = context;
  /** By each schedule's UID. */
  const attempts = new Map<string, Attempt & { abort: AbortController }>();

  async function backUp({ spec }: BackupSchedule, signal: AbortSignal): Promise<void> {
    const secret = await api.get(Secrets, keyFor(spec.secret, SYSTEM_NAMESPACE));
    if (!secret?.data?.RESTIC_PASSWORD)
      throw new Error(`there is no Secret "${spec.secret}" in ${SYSTEM_NAMESPACE} with an entry RESTIC_PASSWORD`);
    const names = Object.keys(secret.data).filter((name) => SETTING.test(name));
    // A Secret that was made from a file has that file's line end.
    const settings = Object.fromEntries(names.map((name) => [name, decodeText(secretBytes(secret, name)).trim()]));
    await outside.backUp({ repository: spec.repository, keep: spec.keep, settings, signal });
  }

  function begin(schedule: BackupSchedule, began: string): void {
    const attempt = { began, isOver: false, abort: new AbortController() };
    attempts.set(schedule.metadata.uid, attempt);
    void backUp(schedule, anySignal(context.signal, attempt.abort.signal))
      .then(() => undefined, messageOf)
      .then((failure) => {
        Object.assign(attempt, { isOver: true, failure });
        controller.enqueue(keyOf(schedule));
      });
  }

  const controller = startController(context, {
    cache: backupSchedules,
    observe: async (schedule) => ({
      schedule,
      attempt: attempts.get(schedule.metadata.uid),
      hold: hosts.list().some(isRestored) ? "waiting until every host has been settled" : undefined,
      wallMs: clock.now(),
    }),
    decide: decideSchedule,
    act: async ({ began }, schedule) => begin(schedule, began),
  });
  backupSchedules.onChange(({ metadata }, _previous, gone) => {
    if (!gone) return;
    attempts.get(metadata.uid)?.abort.abort();
    attempts.delete(metadata.uid);
  });
  hosts.track((before, after) => isRestored(before) !== isRestored(after) && controller.enqueueAll());
  return controller;
}
