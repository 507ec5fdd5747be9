import { expect, test } from "vitest";
import { at, READY } from "../../../../test/support/vm-observations.ts";
import { LABELS } from "../../../api/names.ts";
import { decidePool } from "./decide.ts";

function decide(revisions: string[]) {
  const pool = { metadata: {}, spec: { size: 2 }, status: { created: 2 } };
  const members = revisions.map((revision) => ({
    metadata: { labels: { [LABELS.revision]: revision } },
    spec: { action: "start" },
    status: READY,
  }));
  const { status, actions } = decidePool({ pool, members, revision: "new", mostStarting: 2, now: at(0) });
  return [status.created, actions.map((action) => action.do)];
}

test("a Pool takes numbers for new VMs only once its outdated ones have been retired", () => {
  expect(decide(["old", "new"])).toEqual([2, ["retire"]]);
  expect(decide(["new"])).toEqual([3, ["create"]]);
});
