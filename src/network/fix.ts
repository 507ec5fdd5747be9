// What to do on a host that lets hearth make no private network.
import { exists, readText } from "../system/files.ts";
import { isRoot } from "../system/home.ts";

/** The kernel settings with which distributions deny user namespaces to ordinary users. */
const RESTRICTIONS = [
  { setting: "kernel.apparmor_restrict_unprivileged_userns", denies: "1", allows: "0" },
  { setting: "kernel.unprivileged_userns_clone", denies: "0", allows: "1" },
  { setting: "user.max_user_namespaces", denies: "0", allows: "15000" },
];

export async function privateNetworkFix(sysctls = "/proc/sys"): Promise<string> {
  for (const { setting, denies, allows } of RESTRICTIONS) {
    const value = await readText(`${sysctls}/${setting.replace(".", "/")}`).catch(() => undefined);
    if (value?.trim() !== denies) continue;
    const step = `echo ${setting}=${allows} >/etc/sysctl.d/60-hearth.conf && sysctl -p /etc/sysctl.d/60-hearth.conf`;
    return `to allow user namespaces, run: sudo sh -c '${step}' && hearth up`;
  }
  if (!(await exists("/dev/net/tun"))) return "to get /dev/net/tun, run: sudo modprobe tun && hearth up";
  return isRoot()
    ? "give hearth CAP_NET_ADMIN, CAP_SYS_ADMIN and /dev/net/tun"
    : "run hearth as root, or allow user namespaces and access to /dev/net/tun";
}
