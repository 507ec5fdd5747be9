import packageJson from "../../package.json" with { type: "json" };

export const RELEASE: string = packageJson.version;

/** An older release would put back its own schemas, and the API server would drop the fields that they lack. */
export function refuseDowngrade(what: string, release: string | undefined): void {
  if (!release || release.localeCompare(RELEASE, "en", { numeric: true }) <= 0) return;
  throw new Error(
    `hearth ${release} has run ${what}, and this is the older ${RELEASE}, which could lose its data; upgrade hearth`,
  );
}
