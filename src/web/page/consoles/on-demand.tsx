// xterm.js and noVNC are most of the page's code, so each is fetched when it is first shown.
import type { FunctionComponent, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { Loading, Notice } from "../parts/notice.tsx";

type Part = FunctionComponent<{ vm: VirtualMachine }>;

const PARTS = {
  serial: async (): Promise<Part> => (await import("./serial.tsx")).SerialConsole,
  terminal: async (): Promise<Part> => (await import("./terminal.tsx")).GuestTerminal,
  screen: async (): Promise<Part> => (await import("./screen.tsx")).Screen,
};

export function OnDemand({ part, vm }: { part: keyof typeof PARTS; vm: VirtualMachine }): VNode {
  const [loaded, setLoaded] = useState<{ Part?: Part }>();
  useEffect(() => {
    PARTS[part]().then(
      (Part) => setLoaded({ Part }),
      () => setLoaded({}),
    );
  }, [part]);
  if (!loaded) return <Loading />;
  if (loaded.Part) return <loaded.Part vm={vm} />;
  return (
    <Notice icon="alert" title="This part of the console could not be loaded">
      <p>Check that "hearth ui" still runs, and open its link again.</p>
    </Notice>
  );
}
