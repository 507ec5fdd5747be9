import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fieldsOf, messagesOf, ruleSentence, type Schema } from "../../scripts/reference/fields.ts";
import { REFERENCE_FOLDER, referencePages } from "../../scripts/reference/pages.ts";
import { DEFINITIONS, openApiSchema } from "./manifests/crds.ts";

const FIX = 'docs/reference is stale; run "npm run reference"';
/** hearth writes these itself. */
const INTERNAL = ["MicroVM", "Disk", "Rental", "Migration"];

const pages = referencePages();

test("docs/reference is what the schemas and commands give", () => {
  expect(readdirSync(REFERENCE_FOLDER).sort(), FIX).toEqual([...pages.keys()].sort());
  for (const [name, text] of pages) expect(readFileSync(join(REFERENCE_FOLDER, name), "utf8"), FIX).toBe(text);
});

test("every rule's message is on its kind's page", () => {
  for (const definition of DEFINITIONS) {
    const page = pages.get(`${definition.kind.kind.toLowerCase()}.md`);
    for (const message of [...messagesOf(openApiSchema(definition) as Schema).values()].flat())
      expect(page).toContain(ruleSentence(message));
  }
});

test("every field at the top of a spec that people write has a description", () => {
  const bare = DEFINITIONS.filter(({ kind }) => !INTERNAL.includes(kind.kind)).flatMap((definition) =>
    fieldsOf(openApiSchema(definition) as Schema)
      .filter(({ path, schema }) => /^\.spec\.\w+$/.test(path) && !schema.description)
      .map(({ path }) => definition.kind.kind + path),
  );
  expect(bare).toEqual([]);
});
