import { Snapshots } from "../../api/kinds.ts";
import { conditionOf, ownedBy } from "../../api/meta.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { takeSnapshot } from "../../client/forks.ts";
import { given } from "../../client/lifecycle.ts";
import type { Gateway } from "../context.ts";
import { describeError, GatewayError, unsupported } from "../errors.ts";
import { header } from "../http.ts";
import { derive } from "../keys.ts";
import type { SandboxRecord } from "../record.ts";
import { describeAccess, newID, recordOf, stateOf } from "../record.ts";
import * as requests from "../requests.ts";
import type { Reply, RestCall } from "./call.ts";

export async function createSandbox({ hearth, sandboxes, templates, domain }: Gateway, call: RestCall): Promise<Reply> {
  const { key, signal } = call;
  const asked = requests.newSandbox.parse(call.body);
  const { network, autoPause, autoPauseMemory = true, allow_internet_access } = asked;
  const autoResume = asked.autoResume?.enabled;
  if (autoResume && !(autoPause && autoPauseMemory))
    throw new GatewayError(400, "autoResume needs autoPause, with its memory");
  const policy = requests.policyOf({ ...network, allow_internet_access });
  const { options, env } = await templates.resolve(hearth.in(key.namespace), asked.templateID);
  const pausing = autoPauseMemory ? "Pause" : "Stop";
  const record: SandboxRecord = {
    version: 1,
    template: asked.templateID,
    metadata: asked.metadata,
    env: { ...env, ...asked.envVars },
    createdAtMs: Date.now(),
    timeout: asked.timeout,
    onExpiry: autoPause ? pausing : "Delete",
    autoResume,
    isPublic: network?.allowPublicTraffic,
    maskRequestHost: network?.maskRequestHost,
  };
  const spec = { ...options.spec, ...given(policy) };
  const retried = header(call.request, "idempotency-key");
  const id = newID(key.namespace, retried && derive(key, "id", retried, JSON.stringify(asked)));
  const vm = await sandboxes.create(key.namespace, id, record, { ...options, spec, signal });
  return { status: 201, body: describeAccess(vm, key, domain) };
}

export async function killSandbox({ sandboxes }: Gateway, { key, id }: RestCall): Promise<Reply> {
  await sandboxes.kill(await sandboxes.get(key.namespace, id));
  return { status: 204 };
}

export async function connectSandbox({ sandboxes, domain }: Gateway, { key, id, body }: RestCall): Promise<Reply> {
  const { timeout, memory, autoPause } = requests.connection.parse(body);
  const vm = await sandboxes.get(key.namespace, id);
  if (autoPause && recordOf(vm).onExpiry === "Delete") throw unsupported("turning autoPause on at a resume");
  const isRunning = stateOf(vm) === "running";
  await (isRunning ? sandboxes.extendTimeout(vm, timeout) : sandboxes.resume(vm, { timeout, memory }));
  return { status: isRunning ? 200 : 201, body: describeAccess(vm, key, domain) };
}

export async function runningSandbox({ sandboxes }: Gateway, { key, id }: RestCall): Promise<VirtualMachine> {
  const vm = await sandboxes.get(key.namespace, id);
  if (stateOf(vm) !== "running") throw new GatewayError(409, `sandbox "${id}" is paused`);
  return vm;
}

export async function pauseSandbox(gateway: Gateway, call: RestCall): Promise<Reply> {
  await gateway.sandboxes.pause(await runningSandbox(gateway, call), requests.pause.parse(call.body));
  return { status: 204 };
}

export async function setTimeoutOf(gateway: Gateway, call: RestCall): Promise<Reply> {
  await gateway.sandboxes.setTimeout(await runningSandbox(gateway, call), requests.newTimeout.parse(call.body).timeout);
  return { status: 204 };
}

export async function refreshSandbox(gateway: Gateway, call: RestCall): Promise<Reply> {
  await gateway.sandboxes.extendTimeout(
    await runningSandbox(gateway, call),
    requests.refresh.parse(call.body).duration,
  );
  return { status: 204 };
}

/** An update replaces all the rules, so what it does not deny is opened. */
export async function setNetwork(gateway: Gateway, call: RestCall): Promise<Reply> {
  const { egress = "internet", allow = [] } = requests.policyOf(requests.networkUpdate.parse(call.body));
  const vm = gateway.hearth.handle(await runningSandbox(gateway, call));
  await vm.setNetwork({ egress, allow }, { signal: call.signal });
  const ceiling = conditionOf(vm.object.status, "WithinCeiling");
  if (ceiling?.status === "False") throw new GatewayError(403, `the rest applies, but ${ceiling.message}`);
  return { status: 204 };
}

export async function forkSandbox(gateway: Gateway, call: RestCall): Promise<Reply> {
  const { hearth, sandboxes, domain } = gateway;
  const { key, signal } = call;
  const { timeout, count } = requests.fork.parse(call.body);
  const source = await runningSandbox(gateway, call);
  // If the gateway dies meanwhile, the Snapshot goes with its VM.
  const metadata = { generateName: `${call.id}-`, ownerReferences: ownedBy(source) };
  const snapshot = await takeSnapshot(hearth.api, source, metadata, { memory: true, signal });
  const spec = { fromSnapshot: snapshot.metadata.name };
  const forks = await Promise.all(
    Array.from({ length: count }, () =>
      sandboxes
        .create(
          key.namespace,
          newID(key.namespace),
          { ...recordOf(source), createdAtMs: Date.now(), timeout },
          { spec, signal },
        )
        .then(
          (vm) => ({ sandbox: describeAccess(vm, key, domain) }),
          (error) => ({ error: describeError(error) }),
        ),
    ),
  );
  await hearth.api.delete(Snapshots, snapshot).catch(() => {});
  return { status: 201, body: forks };
}
