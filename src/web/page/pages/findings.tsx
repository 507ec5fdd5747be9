import type { VNode } from "preact";
import type { KindName } from "../../protocol.ts";
import { wordedFor } from "../kinds/views.ts";
import { findingsOf } from "../logic/findings.ts";
import type { Phased } from "../logic/health.ts";
import { Explanation } from "../parts/notice.tsx";
import { useNow } from "../state/clock.ts";

/** Why an object is stuck, what has failed, and what waits for a restart. */
export function Findings({ of: object }: { of: Phased }): VNode {
  return (
    <>
      {findingsOf(object, useNow()).map(({ detail, ...finding }, index) => (
        <Explanation key={index} of={{ ...finding, detail: detail && wordedFor(object.kind as KindName, detail) }} />
      ))}
    </>
  );
}
