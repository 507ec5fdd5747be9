// The API server's refusals of an object, without the parts that only its own programmers need.
const NOISE = [
  /(, )?<nil>: Invalid value: (null|"null"): some validation rules were not checked.*/s,
  /<nil>: /g,
  // A rule gives the field's type, or nothing, where the value would be.
  /Invalid value: "(string|object|integer|array|boolean)?": /g,
  /\S+ in body /g,
  / \(e\.g\. .*?regex used for validation is '.*?'\)/g,
];

/** Any other message is returned as it is. */
export function plainRefusal(message: string): string {
  const [, list, one] = /^\S+ ".*?" is invalid: (?:\[(.*)\]|(.*))$/s.exec(message) ?? [];
  const causes = list ?? one;
  if (causes === undefined) return message;
  return NOISE.reduce((text, noise) => text.replace(noise, ""), causes).replace(
    /must be of type integer: "\w+"/g,
    "must be a whole number",
  );
}
