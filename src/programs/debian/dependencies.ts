import { type Archive, type Package, requirePackage } from "./archive.ts";

/** These packages and all that they need in order to be installed, by name. Versions are left for dpkg to check. */
export function withDependencies(archive: Archive, names: string[]): Package[] {
  const chosen = new Map(names.map((name) => [name, requirePackage(archive, name)]));
  for (;;) {
    const packages = [...chosen.values()];
    const present = new Set(packages.flatMap(({ name, provides }) => [name, ...provides]));
    const unmet = packages.flatMap(({ name, requires }) =>
      requires
        .filter((choices) => !choices.some((choice) => present.has(choice)))
        .map((choices) => ({ name, choices })),
    );
    const [first] = unmet;
    if (!first) return packages.sort((a, b) => (a.name < b.name ? -1 : 1));
    // Those that leave no choice come first, since they may also settle a choice.
    const forced = unmet.flatMap(({ choices }) => (choices.length === 1 ? realPackages(archive, choices) : []));
    const next =
      forced.length > 0 ? forced : unmet.flatMap(({ choices }) => realPackages(archive, choices)).slice(0, 1);
    if (next.length === 0) {
      const wanted = first.choices.join(" or ");
      throw new Error(
        `${first.name} needs ${wanted}, which is no package on the Debian mirror; add one that provides it`,
      );
    }
    for (const each of next) chosen.set(each.name, each);
  }
}

/** Leaves out virtual packages. */
function realPackages(archive: Archive, names: string[]): Package[] {
  return names.flatMap((name) => archive.find(name) ?? []);
}
