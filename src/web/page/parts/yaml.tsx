import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { yamlText } from "../logic/draft.ts";
import { Card } from "./layout.tsx";

export function Yaml({ of }: { of: object }): VNode {
  const text = yamlText(of);
  return (
    <Card title="YAML" aside={<Copy text={text} />}>
      <pre class="code">{text}</pre>
    </Card>
  );
}

/** Browsers offer the clipboard only on loopback or HTTPS. */
function Copy({ text }: { text: string }): VNode | null {
  const [outcome, setOutcome] = useState<string>();
  useEffect(() => setOutcome(undefined), [text]);
  if (!isSecureContext) return null;
  const copy = (): Promise<void> =>
    navigator.clipboard.writeText(text).then(
      () => setOutcome("Copied"),
      () => setOutcome("The browser refused"),
    );
  return (
    <button type="button" class="small" onClick={copy}>
      {outcome ?? "Copy"}
    </button>
  );
}
