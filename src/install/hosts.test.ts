// What hearth does about the ways in which Linux hosts differ.
import { execFileSync } from "node:child_process";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { platformMismatch } from "../api/platform.ts";
import { privateNetworkFix } from "../network/fix.ts";
import { copierName } from "../supervisor/systemd/names.ts";
import { firewallHint } from "../system/connect.ts";
import { requireProgram } from "../system/run.ts";
import { cpuOption } from "../vmm/qemu/platform.ts";
import { judgeAccelerator } from "./diagnose.ts";
import { needrestartSettings } from "./home/needrestart.ts";

test("where AppArmor denies user namespaces, the fix is one sudo step", async () => {
  const sysctls = await mkdtemp(join(tmpdir(), "hearth-sysctls-"));
  await mkdir(join(sysctls, "kernel"));
  await writeFile(join(sysctls, "kernel/apparmor_restrict_unprivileged_userns"), "1\n");
  const fix = await privateNetworkFix(sysctls).finally(() => rm(sysctls, { recursive: true }));
  expect(fix).toMatch(/sudo sh -c 'echo kernel.apparmor_restrict_unprivileged_userns=0 .*sysctl -p/);
});

test("doctor reports the agent's accelerator, not its own", () => {
  const found = { accelerator: "kvm", why: "a test guest booted" } as const;
  expect(judgeAccelerator(found, { accelerator: "tcg" })).toMatchObject({
    verdict: "warn",
    detail: expect.stringMatching(/still emulates/),
  });
  expect(judgeAccelerator(found, undefined).verdict).toBe("ok");
});

test("needrestart leaves a home's units alone, and no others", () => {
  const units = ["hearth-0a1b2c3d-vm-1.service", copierName("hearth-0a1b2c3d-", "1"), "ssh.service"];
  const script = `${needrestartSettings("0a1b2c3d")} for my $unit (@ARGV) { print grep({ $unit =~ /$_/ } keys %{$nrconf{override_rc}}) ? "spared " : "restarted" }`;
  expect(execFileSync(requireProgram("perl"), ["-e", script, ...units]).toString()).toBe("spared spared restarted");
});

test("a connection that looks filtered names the port to open", () => {
  const failure = (code: string) => Object.assign(new Error(code), { code });
  expect(firewallHint(failure("EHOSTUNREACH"), "192.0.2.1", 6443)).toMatch(/allow TCP port 6443 in its firewall/);
  expect(firewallHint(failure("ECONNREFUSED"), "192.0.2.1", 6443)).toBe("");
  expect(firewallHint(failure("ETIMEDOUT"), "127.0.0.1", 6443)).toBe("");
});

test("a guest keeps its width of physical addresses, and moves to no host with less", () => {
  const host = (physicalBits: number) =>
    ({
      qemu: "10.0.0",
      pcMachine: "q35",
      accelerator: "kvm",
      cpuVendor: "x",
      cpuFeatures: "sse",
      physicalBits,
    }) as const;
  expect(platformMismatch(host(46), host(39))).toMatch(/39 bits .* 46/);
  expect(platformMismatch(host(39), host(46))).toBeUndefined();
  expect(cpuOption("kvm", host(39), host(46))).toBe("host,host-phys-bits-limit=39");
});
