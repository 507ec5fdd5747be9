// Writes docs/reference/ afresh.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { REFERENCE_FOLDER, referencePages } from "./reference/pages.ts";

const pages = referencePages();
rmSync(REFERENCE_FOLDER, { recursive: true, force: true });
mkdirSync(REFERENCE_FOLDER);
for (const [name, text] of pages) writeFileSync(join(REFERENCE_FOLDER, name), text);
console.log(`Wrote ${pages.size} pages to docs/reference`);
