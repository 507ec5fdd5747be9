// SeaweedFS, as an S3 server on an installation's island.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { findConda } from "../../src/programs/conda.ts";
import { condaProgram } from "./conda-program.ts";
import type { Installation } from "./installation.ts";
import { until } from "./wait.ts";

export const canHaveS3 = findConda() !== undefined;
if (!canHaveS3) console.warn("SKIPPED: the tests with a real S3 server need micromamba, mamba or conda");

const PORT = 8333;

export async function startS3(h: Installation) {
  const keys = { AWS_ACCESS_KEY_ID: "hearth", AWS_SECRET_ACCESS_KEY: "a-secret-of-the-test" };
  const folder = join(h.folder, "s3");
  const credentials = [{ accessKey: keys.AWS_ACCESS_KEY_ID, secretKey: keys.AWS_SECRET_ACCESS_KEY }];
  await mkdir(folder);
  await writeFile(
    join(folder, "s3.json"),
    JSON.stringify({ identities: [{ name: "hearth", credentials, actions: ["Admin"] }] }),
  );
  const flags = [
    "-dir=/tmp",
    "-ip=127.0.0.1",
    "-volume.max=100",
    "-master.volumeSizeLimitMB=256",
    "-s3",
    `-s3.port=${PORT}`,
    "-s3.config=/tmp/s3.json",
  ];
  // It puts sockets in /tmp whatever it is told, so its folder is mounted there. The program may be in the real /tmp.
  const script = 'exec 3<"$1" && mount --bind "$0" /tmp && shift && exec /proc/self/fd/3 -logdir=/tmp server "$@"';
  const isolated = ["unshare", "--map-root-user", "--mount", "setpriv", "--pdeathsig=KILL", "sh", "-c", script];
  const server = h.beginInside([...isolated, folder, await condaProgram("seaweedfs", "weed"), ...flags]);
  await until("the S3 server", async () => (await h.island.connect(PORT)).destroy(), 120_000);
  return {
    keys,
    repository: `s3:http://127.0.0.1:${PORT}/backups`,
    async stop() {
      server.child.kill("SIGKILL");
      await server.ended;
    },
  };
}
