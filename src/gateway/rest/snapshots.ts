import { Snapshots } from "../../api/kinds.ts";
import { isDeleting, isReady, keyFor } from "../../api/meta.ts";
import { OBJECT_NAME } from "../../api/names.ts";
import type { Snapshot } from "../../api/v1alpha1/snapshot.ts";
import { takeSnapshot } from "../../client/forks.ts";
import type { Gateway } from "../context.ts";
import { GatewayError } from "../errors.ts";
import { recordAnnotation, recordOf } from "../record.ts";
import { newSnapshot } from "../requests.ts";
import { findTemplate, isTemplateName } from "../templates.ts";
import type { Reply, RestCall } from "./call.ts";
import { page } from "./call.ts";
import { runningSandbox } from "./lifecycle.ts";

function describeSnapshot({ metadata: { name } }: Snapshot): object {
  return { snapshotID: name, names: [name] };
}

/** The gateway lists and deletes only the Snapshots that it was asked to take. */
function isOwn(snapshot: Snapshot): boolean {
  return recordOf(snapshot).source !== undefined && !isDeleting(snapshot);
}

export async function createSnapshot(gateway: Gateway, call: RestCall): Promise<Reply> {
  const { name } = newSnapshot.parse(call.body);
  const vm = await runningSandbox(gateway, call);
  if (name && (await isTemplateName(gateway.hearth.in(call.key.namespace), name)))
    throw new GatewayError(409, `there is a template "${name}" already`);
  const annotations = recordAnnotation({ ...recordOf(vm), source: call.id });
  const metadata = { ...(name ? { name } : { generateName: `${call.id}-` }), annotations };
  return {
    status: 201,
    body: describeSnapshot(await takeSnapshot(gateway.hearth.api, vm, metadata, { memory: true, signal: call.signal })),
  };
}

export async function listSnapshots({ hearth }: Gateway, { key, url }: RestCall): Promise<Reply> {
  const source = url.searchParams.get("sandboxID");
  const name = url.searchParams.get("name");
  const matches = (await hearth.api.list(Snapshots, { namespace: key.namespace })).items.filter(
    (snapshot) =>
      isOwn(snapshot) &&
      isReady(snapshot) &&
      (!source || recordOf(snapshot).source === source) &&
      (!name || snapshot.metadata.name === name),
  );
  const { items, nextToken } = page(
    url,
    matches,
    ({ metadata }) => `${metadata.creationTimestamp} ${metadata.name}`,
    "desc",
  );
  return { status: 200, body: items.map(describeSnapshot), nextToken };
}

export async function deleteSnapshot({ hearth: { api } }: Gateway, { key, id }: RestCall): Promise<Reply> {
  const snapshot = OBJECT_NAME.test(id) ? await api.get(Snapshots, keyFor(id, key.namespace)) : undefined;
  if (!snapshot || !isOwn(snapshot)) throw new GatewayError(404, `snapshot "${id}" was not found`);
  await api.delete(Snapshots, snapshot);
  return { status: 204 };
}

export async function findAlias({ hearth }: Gateway, { key, id }: RestCall): Promise<Reply> {
  if (id !== "base" && !(await findTemplate(hearth.in(key.namespace), id)))
    throw new GatewayError(404, `template "${id}" was not found`);
  return { status: 200, body: { templateID: id, public: false } };
}
