import { isOwnName } from "../unit-spec.ts";

const UNIT_TYPE = /\.(service|socket|target|device|mount|automount|swap|timer|path|slice|scope)$/;
const SERVICE = ".service";

/** What systemd calls a unit. Another's name means a service unless it says otherwise, as with systemctl. */
export function systemdName(name: string, prefix: string): string {
  return !isOwnName(name, prefix) && UNIT_TYPE.test(name) ? name : name + SERVICE;
}

export function ownName(unit: string, prefix: string): string | undefined {
  const name = unit.slice(0, -SERVICE.length);
  return unit.endsWith(SERVICE) && isOwnName(name, prefix) ? name : undefined;
}

/** A dash in a slice's name nests it, so the installation's has none and a caller's are escaped. */
export function sliceName(prefix: string, slice?: string): string {
  return `${stem(prefix)}units${slice ? `-${slice.replaceAll("-", "\\x2d")}` : ""}.slice`;
}

export function copierName(prefix: string, startID: string): string {
  return `${stem(prefix)}output_${startID}${SERVICE}`;
}

/** The name to give `enableAtBoot`. At shutdown, this installation's units stop only after that one has. */
export function bootUnitName(prefix: string): string {
  return `${stem(prefix)}up`;
}

/** Begins the names of the supervisor's own units, which must not look like a caller's. */
function stem(prefix: string): string {
  const plain = prefix.replace(/\W/g, "_");
  return plain === prefix ? `_.${plain}` : plain;
}

export function unitAtPath(path: string): string | undefined {
  const label = /^\/org\/freedesktop\/systemd1\/unit\/(\w+)$/.exec(path)?.[1];
  return label?.replace(/_([0-9a-f]{2})/g, (_all, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}
