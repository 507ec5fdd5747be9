import { diagnose } from "../../install/diagnose.ts";
import { cacheFolder, homeAt } from "../../system/home.ts";
import { withProgress } from "../output/progress.ts";
import { table } from "../output/table.ts";
import { EXIT } from "../usage.ts";

export async function doctorCommand(): Promise<void> {
  const findings = await withProgress((progress) => diagnose(homeAt(), cacheFolder(), progress));
  console.log(table(findings.map(({ verdict, name, detail }) => [verdict, name, detail])));
  if (findings.some(({ verdict }) => verdict === "FAIL")) process.exitCode = EXIT.failed;
}
