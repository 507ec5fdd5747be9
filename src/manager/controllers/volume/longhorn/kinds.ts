// The parts of Longhorn's kinds that hearth uses, from its k8s/crds.yaml.
import type { Condition, Kind, KubeObject, Resource } from "../../../../api/meta.ts";

export type LonghornVolume = Resource<
  { size: string; numberOfReplicas?: number; frontend: "iscsi"; accessMode: "rwo"; dataEngine: "v1" },
  { state?: string; currentNodeID?: string; robustness?: string; conditions?: Condition[] }
>;

export interface Ticket {
  id: string;
  type: "longhorn-api";
  nodeID: string;
  parameters: { disableFrontend: "false" };
}

/** Longhorn makes one for each volume, under the same name. */
export type Attachment = Resource<{ volume: string; attachmentTickets?: Record<string, Ticket> }, object>;
export type Engine = Resource<{ nodeID?: string }, { currentState?: string; endpoint?: string }>;
export type LonghornNode = Resource<object, { conditions?: Condition[] }>;

function kind<T extends KubeObject>(name: string): Kind<T> {
  return { apiVersion: "longhorn.io/v1beta2", kind: name, plural: `${name.toLowerCase()}s`, namespaced: true };
}

export const LonghornVolumes = kind<LonghornVolume>("Volume");
export const Attachments = kind<Attachment>("VolumeAttachment");
export const Engines = kind<Engine>("Engine");
export const LonghornNodes = kind<LonghornNode>("Node");

/** On an Engine: its volume's name. */
export const VOLUME_LABEL = "longhornvolume";
export const TICKET = "hearth";
