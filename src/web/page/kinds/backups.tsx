import type { VNode } from "preact";
import type { BackupSchedule } from "../../../api/v1alpha1/backup-schedule.ts";
import { intervalText } from "../logic/format.ts";
import { number } from "../logic/formats.ts";
import { Age } from "../parts/marks.tsx";
import { columnsWith, type View } from "./view.tsx";

function lastGood({ status }: BackupSchedule): VNode | string {
  return status?.lastSuccess ? <Age of={status.lastSuccess} ago /> : "never";
}

export const BACKUP_SCHEDULES: View<BackupSchedule> = {
  title: "Backups",
  icon: "snapshot",
  purpose:
    'A BackupSchedule backs everything up to a repository. "hearth backup --repo LOCATION --every 24h" makes the first, with the Secret for its password.',
  columns: columnsWith<BackupSchedule>(
    { title: "Repository", width: 200, text: ({ spec }) => spec.repository },
    {
      title: "Every",
      width: 100,
      text: ({ spec }) => intervalText(spec.everySeconds),
      order: ({ spec }) => spec.everySeconds,
    },
    { title: "Last good", width: 100, text: ({ status }) => status?.lastSuccess, cell: lastGood },
  ),
  facts(schedule) {
    const { spec, status } = schedule;
    return {
      Repository: spec.repository,
      Secret: spec.secret,
      Every: intervalText(spec.everySeconds),
      Keeps: spec.keep,
      "Last try": status?.lastAttempt && <Age of={status.lastAttempt} ago />,
      "Last good": lastGood(schedule),
      "Last failure": status?.failure,
    };
  },
  form: {
    title: "Schedule backups",
    groups: {
      Repository: [
        {
          path: "repository",
          label: "Location",
          blank: "such as /srv/backups",
          required: true,
          expects: "an absolute path, or s3:URL/BUCKET",
          hint: "A folder on the manager's machine, or s3:URL/BUCKET.",
        },
        {
          path: "secret",
          label: "Secret",
          blank: "such as backup",
          required: true,
          expects: "the name of a Secret",
          hint: "It must exist in hearth-system, with RESTIC_PASSWORD and any S3 keys.",
        },
      ],
      Schedule: [
        { path: "everySeconds", label: "Seconds between backups", blank: "86400", format: number },
        { path: "keep", label: "Backups to keep", blank: "7", format: number, hint: "Older ones are deleted." },
      ],
    },
  },
};
