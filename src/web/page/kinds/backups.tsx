import type { BackupSchedule } from "../../../api/v1alpha1/backup-schedule.ts";
import { Age } from "../parts/marks.tsx";
import { columnsWith, type View } from "./view.tsx";

export const BACKUP_SCHEDULES: View<BackupSchedule> = {
  title: "Backups",
  icon: "snapshot",
  purpose:
    'A BackupSchedule backs everything up to a repository. Make one with "hearth backup --repo LOCATION --every 24h".',
  columns: columnsWith<BackupSchedule>(
    { title: "Repository", width: 200, text: ({ spec }) => spec.repository },
    {
      title: "Last good",
      width: 100,
      text: ({ status }) => status?.lastSuccess,
      cell: ({ status }) => (status?.lastSuccess ? <Age of={status.lastSuccess} ago /> : "never"),
    },
  ),
  facts: ({ spec, status }) => ({
    Repository: spec.repository,
    Every: `${spec.everySeconds} s`,
    Keeps: spec.keep,
    "Last try": status?.lastAttempt && <Age of={status.lastAttempt} ago />,
    "Last good": status?.lastSuccess ? <Age of={status.lastSuccess} ago /> : "never",
  }),
};
