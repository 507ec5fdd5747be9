import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { ImageRefused } from "../../src/image/job.ts";
import { isOciPath } from "../../src/image/oci/detect.ts";
import { importOciImage } from "../../src/image/oci/import.ts";
import { run } from "../../src/system/run.ts";
import { tarOf, writeLayout } from "../support/oci-images.ts";
import { imageImports } from "../support/oci-imports.ts";
import { REGISTRY_LOGIN, type Registry, startRegistry } from "../support/registry.ts";
import { freePort } from "../support/test-host-qemu.ts";
import { until } from "../support/wait.ts";

const { folder, layout, imported, refusal, newJob } = imageImports();
const saying = (data: string) => ({ layers: [[{ path: "note", data }]] });
const noteOf = async (...args: Parameters<typeof imported>) => (await imported(...args)).ask("cat note");
const at = (name: string) => join(folder, name);
let image: string;

beforeAll(async () => {
  image = await layout({ layers: [[{ path: "big", data: randomBytes(2 << 20) }], ...saying("hello").layers] });
});

describe("from files", () => {
  beforeAll(async () => {
    await run("skopeo", ["copy", `oci:${image}`, `docker-archive:${at("docker")}:app:1`]);
    await run("tar", ["-cf", at("oci"), "-C", image, "."]);
    for (const name of ["docker", "oci"]) await writeFile(at(`${name}-gz`), gzipSync(await readFile(at(name))));
    await symlink(image, at("with: colon"));
    await writeLayout(at("two"), { a: saying("a"), b: saying("b") });
    await writeFile(at("disk"), Buffer.alloc(1 << 20));
    await writeFile(at("disk-gz"), gzipSync(randomBytes(4096)));
    await writeFile(at("disk-tar"), tarOf([{ path: "disk.raw", data: "x" }]));
    await writeFile(at("cut"), (await readFile(at("docker-gz"))).subarray(0, 1 << 20));
  });

  it.each(["docker", "docker-gz", "oci", "oci-gz", "with: colon"])("detects and imports %s", async (name) => {
    expect(await isOciPath(at(name))).toBe(true);
    expect(await noteOf({ oci: at(name) })).toBe("hello");
  });

  it.each(["disk", "disk-gz", "disk-tar", "."])("knows that %s is no container image", async (name) => {
    expect(await isOciPath(at(name))).toBe(false);
    expect(await refusal({ oci: at(name) })).toContain("is not a container image");
  });

  it("takes a kind and a tag", async () => {
    expect(await noteOf({ oci: `oci:${at("two")}:b` })).toBe("b");
    expect(await noteOf({ oci: `oci-archive:${at("oci")}` })).toBe("hello");
    expect(await noteOf({ oci: `docker-archive:${at("docker")}:app:1` })).toBe("hello");
  });

  it.each([
    [at("absent"), "does not exist"],
    [at("two"), `name one, as in oci:${at("two")}:TAG`],
    [`oci:${at("two")}:c`, "no image with that tag"],
    [`docker-archive:${at("cut")}`, "not a sound tar archive"],
    ["Not An Image", "not the name of a container image"],
  ])("refuses %s", async (oci, cause) => {
    expect(await refusal({ oci })).toContain(cause);
  });

  it("follows no link in an archive", async () => {
    await mkdir(at("outside"));
    const extra = tarOf([{ path: "out", type: "symlink", target: at("outside") }, { path: "out/written" }]);
    await writeFile(at("linked"), Buffer.concat([extra.subarray(0, -1024), await readFile(at("oci"))]));
    expect(await noteOf({ oci: at("linked") })).toBe("hello");
    expect(await readdir(at("outside"))).toEqual([]);
  });

  it("reports another architecture, and refuses another system", async () => {
    const oci = await layout({ ...saying(""), architecture: "arm64" });
    expect((await imported({ oci })).architecture).toBe("aarch64");
    expect(await refusal({ oci: await layout({ ...saying(""), os: "windows" }) })).toContain("an image for windows");
  });

  it("refuses a layer that does not match its digest", async () => {
    const oci = await layout(saying("original"));
    for (const name of await readdir(join(oci, "blobs/sha256"))) {
      const blob = join(oci, "blobs/sha256", name);
      if ((await readFile(blob))[0] === 0x1f) await writeFile(blob, gzipSync(tarOf([{ path: "note", data: "other" }])));
    }
    expect(await refusal({ oci })).toMatch(/digest did not match/i);
  });
});

describe("from a registry", () => {
  let open: Registry;
  let closed: Registry;
  const configOf = (host: string, login: object) => Buffer.from(JSON.stringify({ auths: { [host]: login } }));

  async function serve(listener: RequestListener): Promise<string> {
    const server = createServer(listener).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => server.close().closeAllConnections());
    return `127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  /** The open registry, but `intercept` may answer for it. */
  function behindProxy(intercept: (...args: [...Parameters<RequestListener>, Buffer]) => unknown): Promise<string> {
    return serve(async (request, response) => {
      const answer = await fetch(`http://${open.host}${request.url}`, {
        headers: { accept: request.headers.accept ?? "" },
      });
      const body = Buffer.from(await answer.arrayBuffer());
      response.writeHead(answer.status, Object.fromEntries(answer.headers));
      if (!intercept(request, response, body)) response.end(body);
    });
  }

  beforeAll(async () => {
    [open, closed] = await Promise.all([startRegistry(), startRegistry({ private: true })]);
    await open.push(`oci:${image}`, "team/app:1", ["--format=v2s2", `--digestfile=${at("digest")}`]);
    await closed.push(`oci:${image}`, "team/app:latest");
  });
  afterEach(() => void vi.unstubAllEnvs());
  afterAll(() => Promise.all([open?.stop(), closed?.stop()]));

  it("pulls by tag and by digest, and says what it is doing", async () => {
    const steps: string[] = [];
    expect(await noteOf({ oci: `${open.host}/team/app:1` }, { progress: (step) => steps.push(step) })).toBe("hello");
    expect(steps.join("\n")).toMatch(/^Pulling .*app:1\n.*layer 2 of 2\nWriting the root filesystem$/s);
    const digest = await readFile(at("digest"), "utf8");
    expect(await noteOf({ oci: `docker://${open.host}/team/app:ignored@${digest}` })).toBe("hello");
  });

  it("pulls zstd layers", async () => {
    const zstd = `oci:${at("zstd")}`;
    await run("skopeo", ["copy", "--dest-compress-format=zstd", `oci:${await layout(saying("zstd"))}`, zstd]);
    const oci = await open.push(zstd, "zstd", ["--preserve-digests"]);
    expect(await run("skopeo", ["inspect", "--raw", "--tls-verify=false", `docker://${oci}`])).toContain("tar+zstd");
    expect(await noteOf({ oci })).toBe("zstd");
  });

  it("picks this host's variant of an image for several platforms", async () => {
    async function pushIndex(architectures: string[]): Promise<string> {
      const manifests = [];
      for (const architecture of architectures) {
        const source = await layout({ ...saying(architecture), architecture });
        await open.push(`oci:${source}`, `multi:${architecture}`, ["--preserve-digests"]);
        const [manifest] = JSON.parse(await readFile(join(source, "index.json"), "utf8")).manifests;
        manifests.push({ ...manifest, platform: { os: "linux", architecture } });
      }
      const mediaType = "application/vnd.oci.image.index.v1+json";
      const body = JSON.stringify({ schemaVersion: 2, mediaType, manifests });
      await fetch(`http://${open.host}/v2/multi/manifests/latest`, {
        method: "PUT",
        headers: { "content-type": mediaType },
        body,
      });
      return `${open.host}/multi`;
    }
    expect(await noteOf({ oci: await pushIndex(["arm64", "amd64"]) })).toBe("amd64");
    expect(await refusal({ oci: await pushIndex(["arm64"]) })).toContain("no variant for this host");
  });

  it.each(["team/app:2", "timeout:1", "unauthorized:1"])("refuses %s, which it lacks", async (name) => {
    expect(await refusal({ oci: `${open.host}/${name}` })).toContain("there is no such image; check its name and tag");
  });

  it("logs in with either form of pull secret", async () => {
    const oci = `${closed.host}/team/app`;
    expect(await noteOf({ oci, dockerConfig: Buffer.from(closed.dockerConfig) })).toBe("hello");
    expect(await noteOf({ oci, dockerConfig: configOf(`https://${closed.host}/v1/`, REGISTRY_LOGIN) })).toBe("hello");
  });

  it("does not use the host's own logins", async () => {
    await mkdir(at("home/.docker"), { recursive: true });
    await writeFile(at("home/.docker/config.json"), closed.dockerConfig);
    vi.stubEnv("HOME", at("home"));
    vi.stubEnv("DOCKER_CONFIG", at("home/.docker"));
    vi.stubEnv("REGISTRY_AUTH_FILE", at("home/.docker/config.json"));
    for (const dockerConfig of [undefined, configOf("other.example", REGISTRY_LOGIN)])
      expect(await refusal({ oci: `${closed.host}/team/app`, dockerConfig })).toContain("wants a login");
  });

  it("refuses a wrong login, and does not repeat it even where the registry does", async () => {
    const login = { username: "builder", password: "not-this-one" };
    const indiscreet = await serve(({ headers }, response) => {
      const errors = [{ code: "DENIED", message: `${headers.authorization} not-this-one` }];
      response.writeHead(401, { "www-authenticate": 'Basic realm="x"', "content-type": "application/json" });
      response.end(JSON.stringify({ errors }));
    });
    for (const host of [closed.host, indiscreet]) {
      const message = await refusal({ oci: `${host}/team/app`, dockerConfig: configOf(host, login) });
      expect(message).toContain("refused the login");
      expect(message).not.toMatch(new RegExp(`not-this-one|${btoa("builder:not-this-one")}`));
    }
  });

  it("leaves a registry that is down to another attempt", async () => {
    const answering = (status: number) => serve((_, response) => response.writeHead(status).end());
    for (const host of [`127.0.0.1:${await freePort()}`, await answering(503)]) {
      const error = await importOciImage({ oci: `${host}/app` }, await newJob()).catch((thrown) => thrown);
      expect(error.message).toMatch(/^can't pull .*(connection refused|503)/);
      expect(error).not.toBeInstanceOf(ImageRefused);
    }
  });

  it("shows bytes as they come, ends when aborted, and then pulls only the layers that it lacks", async () => {
    const sizes: number[] = [];
    let stalling = true;
    let hungUp: Promise<unknown> | undefined;
    const host = await behindProxy((request, response, body) => {
      if (request.url?.includes("/blobs/")) sizes.push(body.length);
      if (!stalling || body[0] !== 0x1f || body.length > 1 << 20) return false;
      hungUp = once(response, "close");
      return true;
    });
    const steps: string[] = [];
    const abort = new AbortController();
    const job = await newJob({ signal: abort.signal, progress: (step) => steps.push(step) });
    const attempt = importOciImage({ oci: `${host}/team/app:1` }, job);
    const stored = () => readdir(join(job.work, "layout/blobs/sha256"));
    await until("one layer", async () => steps.at(-1)?.endsWith(": 2Mi") && (await stored()).length === 1);
    abort.abort(new Error("no longer wanted"));
    await expect(attempt).rejects.toThrow("no longer wanted");
    await hungUp;

    stalling = false;
    expect(await noteOf({ oci: `${host}/team/app:1` }, { work: job.work })).toBe("hello");
    expect(sizes.filter((size) => size > 1 << 20)).toHaveLength(1);
  });
});
