import { expect, test } from "vitest";
import { sweepEach } from "./periodic.ts";

test("an item that fails holds up none after it, and its failure is still reported", async () => {
  const swept: string[] = [];
  const sweep = sweepEach(["a", "away", "b"], async (item) => {
    if (item === "away") throw new Error("unreachable");
    swept.push(item);
  });
  await expect(sweep).rejects.toThrow("unreachable");
  expect(swept).toEqual(["a", "b"]);
});
