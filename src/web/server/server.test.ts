import { expect, test, vi } from "vitest";
import { ApiError } from "../../kube/client/api.ts";
import { checkApiRequest, checkPageRequest, pageCookie } from "./guard.ts";
import { redact } from "./redact.ts";
import { createTasks } from "./tasks.ts";
import { watchKind } from "./watch.ts";

const gate = { token: "good", address: "127.0.0.1", port: 8000 };

test("the console goes by its own address and loopback's names, at its own port", () => {
  const statusAt = (host: string, at = gate) =>
    checkApiRequest(at, { headers: { host, authorization: "Bearer good" } })?.status;
  for (const host of ["127.0.0.1:8000", "LOCALHOST:8000", "[::1]:8000"]) expect(statusAt(host)).toBeUndefined();
  for (const host of ["", "127.0.0.1", "127.0.0.1:8001", "localhost.example:8000"]) expect(statusAt(host)).toBe(403);
  expect(statusAt("192.0.2.1", { ...gate, address: "192.0.2.1", port: 80 })).toBeUndefined();
  expect(statusAt("other.example:8000", { ...gate, address: "0.0.0.0" })).toBe(403);
});

test("the cookie opens the page of its own console, unless the link has a stale token", () => {
  const statusOf = (url: string, from: typeof gate) =>
    checkPageRequest(gate, {
      url,
      headers: { host: "127.0.0.1:8000", cookie: `a=b; ${pageCookie(from).split(";")[0]}` },
    })?.status;
  expect(statusOf("/", gate)).toBeUndefined();
  expect(statusOf("/", { ...gate, token: "earlier" })).toBe(401);
  for (const url of ["/?token=earlier", "/?a?&token=earlier"]) expect(statusOf(url, gate)).toBe(401);
  expect(statusOf("/?token=good", { ...gate, token: "earlier" })).toBeUndefined();
});

test("fields that hold secrets are hidden, in a copy", () => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "SECRET" };
  const env = [{ name: "KEY", value: "SECRET" }];
  const url = "https://me:SECRET@example.com/disk.qcow2?signature=SECRET";
  const specs = {
    VirtualMachine: { userData: "SECRET", entrypoint: { env } },
    HostProcess: { env, asset: { url }, readiness: { http: { url } } },
    MachineImage: { url },
    Rental: { join: { token: "SECRET" } },
  };
  const shown = Object.entries(specs).map(([kind, spec]) => redact({ kind, metadata: { annotations }, spec }));
  expect(JSON.stringify(shown)).not.toContain("SECRET");
  expect(shown[0].spec.entrypoint.env).toEqual([{ name: "KEY", value: "(hidden)" }]);
  expect(shown[2].spec.url).toBe("https://(hidden)@example.com/disk.qcow2?(hidden)");
  expect(env[0].value).toBe("SECRET");
});

const request = {
  action: "stop",
  kind: "VirtualMachine",
  targets: [..."abcdefgh"].map((name) => ({ name, uid: name })),
};

test("a task goes on past a failure, and names it", async () => {
  const tasks = createTasks(async (_request, { name }) => name === "b" && Promise.reject(new Error("forbidden")));
  tasks.begin(request);
  await vi.waitFor(() =>
    expect(tasks.list()).toMatchObject([{ done: 8, failures: [{ name: "b", message: "forbidden" }] }]),
  );
  tasks.dismiss(tasks.list()[0].id);
  expect(tasks.list()).toEqual([]);
});

test("a task over several namespaces tells namesakes apart", async () => {
  const tasks = createTasks(() => Promise.reject(new Error("forbidden")));
  tasks.begin({ ...request, targets: ["a", "b"].map((namespace) => ({ namespace, name: "web", uid: namespace })) });
  await vi.waitFor(() => expect(tasks.list()[0].failures.map(({ name }) => name)).toEqual(["a/web", "b/web"]));
});

test("a task that is given up begins nothing more", async () => {
  const begun: string[] = [];
  const tasks = createTasks((_request, { name }, { signal }) => {
    begun.push(name);
    return new Promise((_resolve, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  });
  tasks.begin(request);
  await tasks.close();
  expect(begun).toEqual([..."abcd"]);
  expect(tasks.list()[0].failures).toHaveLength(8);
});

test("a kind is read in the user's namespace, and emptied by a refusal only once that has lasted", async () => {
  vi.useFakeTimers();
  const ended = new AbortController();
  let granted = true;
  let breakWatch = () => {};
  const api = {
    async list(_kind, { namespace }) {
      if (!granted || namespace !== "team") throw new ApiError(403, "Forbidden", "no");
      return { resourceVersion: "1", items: [{ metadata: { namespace, name: "web", resourceVersion: "1" } }] };
    },
    watch: () =>
      new Promise((_resolve, reject) => {
        breakWatch = () => reject(new Error("cut"));
      }),
  };
  const watch = watchKind({ api, namespace: "team" }, "VirtualMachine", () => {}, ended.signal);
  const after = async (ms: number) => {
    await vi.advanceTimersByTimeAsync(ms);
    const { access, put } = watch.everything();
    return [access.state, put.length];
  };
  try {
    expect(await after(0)).toEqual(["live", 1]);
    granted = false;
    breakWatch();
    expect(await after(2000)).toEqual(["failed", 1]);
    expect(await after(20_000)).toEqual(["forbidden", 0]);
    granted = true;
    expect(await after(70_000)).toEqual(["live", 1]);
  } finally {
    ended.abort();
    vi.useRealTimers();
  }
});

test("a kind that may be listed and not watched is read again a few times a minute", async () => {
  vi.useFakeTimers();
  const ended = new AbortController();
  const list = vi.fn(async () => ({ resourceVersion: "1", items: [] }));
  const api = { list, watch: () => Promise.reject(new ApiError(403, "Forbidden", "no")) };
  watchKind({ api, namespace: "team" }, "VirtualMachine", () => {}, ended.signal);
  try {
    await vi.advanceTimersByTimeAsync(60_000);
    list.mockClear();
    await vi.advanceTimersByTimeAsync(60_000);
    expect(list.mock.calls.length).toBeGreaterThan(1);
    expect(list.mock.calls.length).toBeLessThan(9);
  } finally {
    ended.abort();
    vi.useRealTimers();
  }
});
