// For each reason that a Ready condition gives for being stuck: what that means, and what to do.
type Advice = [meaning: string, fix: string];

const ASK = "Ask an administrator to add this namespace to its spec.namespaces.";
const READ_LOG = "Its log shows the guest's last output.";

export const ADVICE: Record<string, Advice> = {
  Unschedulable: ["No host has room for it now", "It starts by itself once one has. Stop another VM, or add a host."],
  NoSuitableHost: [
    "No host can run it as it is specified",
    "Waiting will not help. Change its spec, or add such a host.",
  ],
  OverQuota: [
    "Its namespace's quota has no room for it",
    '"hearth quota" shows the use. Free some, or ask an administrator.',
  ],
  NoHost: ["No host can take it", "Check that a suitable host is Ready and not cordoned."],
  HostSilent: [
    "Its host has stopped reporting",
    "It may well still run, so nothing is restarted. Check that machine, its network and its agent.",
  ],
  Drained: ["Its host is drained", "It starts again when the host is uncordoned."],
  ImageNotFound: ["Its image does not exist", "Import an image of that name, or create it again with another."],
  ImageNotAllowed: ["Its image is not open to this namespace", ASK],
  ImageFailed: ["Its image could not be imported", "Delete the image, and import it again from a source that works."],
  ImportFailed: ["The import failed", "Delete the image, and import it again from a source that works."],
  PullSecretNotFound: ["Its registry login is missing", "Create that Secret, and the import goes on."],
  SourceNotFound: ["What it is made from does not exist", "Delete it, and create it again from something that does."],
  SnapshotNotFound: ["Its Snapshot does not exist", "Create it again from a Snapshot that does."],
  SnapshotFailed: ["Its Snapshot was not saved", "Take a new Snapshot, and fork that."],
  DiskTooSmall: ["Its disk is smaller than its image", "Raise spec.disk."],
  MemoryTooSmall: ["It has too little memory to boot", "Raise spec.memory."],
  Unsupported: ["Its spec asks for things that don't go together", "Change the field that is named above."],
  VolumeNotFound: ["One of its Volumes does not exist", "Create that Volume, or take it out of spec.volumes."],
  NetworkNotFound: ["Its Network does not exist", "Create that Network, or create it again with another."],
  NetworkNotAllowed: ["Its Network is not open to this namespace", ASK],
  NoAddress: ["It has no address on its Network", "If the Network is full, delete a VM that is on it."],
  CredentialNotFound: ["One of its Credentials does not exist", "Add that Credential, and it starts by itself."],
  CredentialInvalid: ["One of its Credentials holds no usable key", "Put a key from a .pub file in that Credential."],
  SecretNotFound: ["A Secret that it needs does not exist", "Create that Secret, and it goes on by itself."],
  UserDataInvalid: ["Its user data can't be used", "Correct it, or create the VM again."],
  LonghornNotSetUp: ["Longhorn is not set up here", "Use the local driver, or ask an administrator."],
  DiskFull: ["Its host's disk is full", "Free some space there, and it goes on by itself."],
  DataMissing: ["Its data is no longer on its host", "Put the host's disks back, or delete it."],
  InUse: ["Something else still uses it, or what it needs", "It goes on once that is stopped or deleted."],
  BackOff: ["It keeps failing soon after it starts", "It is tried again, with longer waits. Its log may say why."],
  Failure: ["Its run failed, and its restart policy starts no other", `${READ_LOG} Start it to try again.`],
  RestoreFailed: ["It could not go on from its Snapshot", "Restart it, or fork again."],
  Paused: ["Its guest is paused", "A snapshot does that for a moment. If it lasts, restart it."],
  ResumeFailed: [
    "Its saved guest could not be resumed",
    "It is tried again. A restart gives that guest up, and boots from its disks.",
  ],
  SavedGuestMissing: ["Its saved guest is gone", "Restart it to boot from its disks."],
  TemplateFailing: ["Its VMs can't start, or keep failing", "Correct spec.template."],
  AboveCeiling: ["It asks for more egress than its namespace permits", "Ask for less, or ask an administrator."],
  VMMSilent: ["Its VMM does not answer", "The host may be overloaded. If it lasts, restart it."],
  ShuttingDown: ["Its host is down", "It goes on once hearth is up there again."],
  RootGone: ["Its root disk is gone", "It can't start again. Delete it."],
  ProcessFailed: ["A part of its control plane keeps failing", "That host process's log says why."],
  NodeNotReady: ["Its Node is not Ready", "If that lasts, the worker is replaced."],
  Restored: ["Its objects come from a backup", 'An administrator must run "hearth host settle".'],
};
