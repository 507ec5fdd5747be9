// The two ends of a live migration. Sending goes on beside the controller, and a restart of the agent ends it.

import type { Socket } from "node:net";
import type { Outgoing } from "../../../../api/v1alpha1/microvm.ts";
import type { Channel } from "../../../../protocol/peers.ts";
import { messageOf } from "../../../../system/errors.ts";
import type { LiveMigration } from "../../../../vmm/driver.ts";
import type { Attachment, Sender, SenderState } from "./attachment.ts";
import { endCopies } from "./save.ts";

const REPORT_EVERY_MS = 1000;

function migrationOf({ session }: Attachment): LiveMigration {
  if (!session.migration) throw new Error("this run can't migrate");
  return session.migration;
}

/** A guest's clock stands still while it is paused. One that does not answer is left to its own time service. */
function setGuestClock({ guest }: Attachment): void {
  guest.thaw().catch(() => {});
}

/** Resolves once the sending has begun. `attachment.sender` tells how it goes. */
export async function send(attachment: Attachment, outgoing: Outgoing): Promise<void> {
  const migration = migrationOf(attachment);
  do await attachment.serially(() => endCopies(attachment));
  while (attachment.isSaving);
  const { plan } = attachment;
  const { clock, network } = attachment.environment;
  const abort = new AbortController();
  const { signal } = abort;
  let reportedAtMs = clock.uptimeMs();

  function setState(state: SenderState): void {
    sender.state = state;
    attachment.notify();
  }

  function report(message: string): void {
    if (clock.uptimeMs() - reportedAtMs < REPORT_EVERY_MS) return;
    reportedAtMs = clock.uptimeMs();
    setState({ stage: "Sending", message });
  }

  const relay = network.relay(plan, outgoing, signal);
  const ended = migration.send({ ...relay, drives: plan.mirrored ?? [], report, signal }).then(
    // The channels are left to close by themselves, since some of the guest may still be in them.
    () => setState({ stage: "Sent" }),
    (error) => {
      abort.abort();
      setState({ stage: "Failed", message: messageOf(error) });
    },
  );
  const sender: Sender = {
    state: { stage: "Sending" },
    end() {
      abort.abort();
      return ended;
    },
  };
  attachment.sender = sender;
}

/** Ends any sending, and has the guest go on here. */
export async function withdraw(attachment: Attachment): Promise<void> {
  const migration = migrationOf(attachment);
  await attachment.sender?.end();
  await migration.withdraw();
  setGuestClock(attachment);
  attachment.sender = { state: { stage: "Withdrawn" }, end: async () => {} };
  attachment.notify();
}

export function accept(attachment: Attachment, channel: Channel): Promise<Socket> {
  return migrationOf(attachment).accept(channel, attachment.plan.mirrored ?? []);
}

/** Has a guest that was received go on. Calls that overlap share one takeover. */
export function takeOver(attachment: Attachment): Promise<void> {
  attachment.takingOver ??= migrationOf(attachment)
    .takeOver()
    .then(() => {
      attachment.probeSsh({ atOnce: true });
      setGuestClock(attachment);
    })
    .finally(() => {
      attachment.takingOver = undefined;
    });
  return attachment.takingOver;
}
