// What an administrator runs against an existing Kubernetes cluster or kcp.
import { hostManifests, MANAGER_ACCOUNT } from "../../api/manifests/access-external.ts";
import { crdOf, DEFINITIONS } from "../../api/manifests/crds.ts";
import { bindingManifests } from "../../api/manifests/export.ts";
import type { Manifest } from "../../api/manifests/manifest.ts";
import type { Vmm } from "../../api/v1alpha1/guest.ts";
import { addHost } from "../../install/external/host.ts";
import { bind, install, installManifests, requireInstalled } from "../../install/external/install.ts";
import { lifeOfToken, requestToken } from "../../kube/client/accounts.ts";
import { isKcp } from "../../kube/client/discovery.ts";
import { type Connection, loadKubeconfig, renderKubeconfig, serverOf } from "../../kube/client/kubeconfig.ts";
import { createTransport, type Transport } from "../../kube/client/transport.ts";
import { withProgress } from "../output/progress.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { checkHostName } from "./installation.ts";

type Printable = GlobalOptions & { print?: boolean };

const WORKSPACE_PATH = /^[a-z0-9][-a-z0-9]*(:[a-z0-9][-a-z0-9]*)*$/;

/** There is no default, since the cluster that kubectl last used is no place to install by accident. */
async function withServer<T>(
  { kubeconfig }: GlobalOptions,
  use: (transport: Transport, connection: Connection) => Promise<T>,
): Promise<T> {
  if (!kubeconfig)
    throw new UsageError("give --kubeconfig, with an administrator's credential for the cluster or workspace");
  const connection = await loadKubeconfig(kubeconfig);
  const transport = createTransport(connection);
  return use(transport, connection).finally(transport.close);
}

async function print(manifests: Manifest[]): Promise<void> {
  // It is CommonJS, so once bundled it has only a default export.
  const { stringify } = (await import("yaml")).default;
  // kubectl reads YAML 1.1, where words such as "on" are booleans.
  const style = { aliasDuplicateObjects: false, lineWidth: 0, compat: "yaml-1.1" };
  process.stdout.write(manifests.map((manifest) => `---\n${stringify(manifest, style)}`).join(""));
}

export async function installCommand(options: Printable & { kcp?: boolean; defaultVmm?: Vmm }): Promise<void> {
  const { kubeconfig, defaultVmm } = options;
  if (options.print) {
    const kcp = options.kcp ?? (kubeconfig !== undefined && (await withServer(options, isKcp)));
    return print([...DEFINITIONS.map(crdOf), ...installManifests(kcp, defaultVmm)]);
  }
  if (options.kcp) throw new UsageError("--kcp goes with --print; otherwise the server says what it is");
  const { kcp } = await withServer(options, (transport) =>
    withProgress((progress) => install(transport, progress, defaultVmm)),
  );
  console.log(`hearth is installed. Run "hearth manager", and on each host "hearth agent" or "hearth host join".`);
  if (kcp) console.log("In each tenant's workspace, \"hearth bind\" gives it hearth's kinds.");
}

export async function bindCommand(path: string, options: Printable): Promise<void> {
  if (!WORKSPACE_PATH.test(path)) throw new UsageError(`"${path}" is not a workspace's path, such as root:hearth`);
  if (options.print) return print(bindingManifests(path));
  const id = await withServer(options, (transport) => withProgress((progress) => bind(transport, path, progress)));
  console.log(`This workspace can now run VMs. Its id is ${id}.`);
}

export async function addHostCommand(name: string, options: Printable): Promise<void> {
  checkHostName(name);
  if (options.print) return print(hostManifests(name));
  await withServer(options, (transport) => addHost(transport, name));
  console.log(`Host "${name}" awaits its agent: hearth agent --name ${name} --kubeconfig FILE --listen ADDRESS`);
}

export async function managerKubeconfigCommand(options: GlobalOptions & { ttl: number }): Promise<void> {
  await withServer(options, async (transport, connection) => {
    await requireInstalled(transport);
    const token = await requestToken(transport, MANAGER_ACCOUNT, options.ttl);
    process.stdout.write(renderKubeconfig({ ...serverOf(connection), token }));
    console.error(`It is good until ${new Date(lifeOfToken(token).to).toISOString()}.`);
  });
}
