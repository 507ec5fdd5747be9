// What stands in for content that is empty, on its way, forbidden or broken.
import type { ComponentChildren, VNode } from "preact";
import { type Access, KINDS, type KindName } from "../../protocol.ts";
import { type Diagnosis, sentence } from "../logic/health.ts";
import { about } from "../state/live.ts";
import { isInUsersNamespace, isRead } from "../state/objects.ts";
import { Icon, type IconName } from "./icon.tsx";
import { Message } from "./marks.tsx";

export function Notice(props: { icon?: IconName; title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="notice">
      {props.icon && <Icon name={props.icon} />}
      <strong>{props.title}</strong>
      {props.children}
    </div>
  );
}

export function Loading(): VNode {
  return (
    <div class="notice" role="status">
      <span class="spinner" />
      Loading…
    </div>
  );
}

/** Why a kind has nothing to show, unless it is simply that there are none. */
export function accessNotice(kind: KindName, access: Access, namespace?: string): VNode | undefined {
  if (access.state === "live" && (!namespace || isRead(access, namespace))) return undefined;
  if (access.state === "loading") return <Loading />;
  if (access.state === "failed") {
    return (
      <Notice icon="alert" title="This can't be read now">
        <p>{sentence(access.message)}. The console keeps trying.</p>
      </Notice>
    );
  }
  if (access.state === "live") {
    return (
      <Notice icon="lock" title={`The console reads only namespace ${access.onlyNamespace}`}>
        <p>
          You may not list <code>{KINDS[kind].plural}</code> across the cluster. If you have rights in {namespace}, run{" "}
          <code>hearth ui -n {namespace}</code>.
        </p>
      </Notice>
    );
  }
  const where = isInUsersNamespace(kind) ? `in namespace ${about.get()?.namespace}` : "across the cluster";
  return (
    <Notice icon="lock" title="Your rights don't reach this">
      <p>
        It needs <code>list</code> and <code>watch</code> on <code>{KINDS[kind].plural}</code> {where}. An administrator
        can grant that, or tell you what you need to know.
      </p>
    </Notice>
  );
}

export function Explanation({ of: { tone, headline, detail, fix } }: { of: Diagnosis }): VNode {
  return (
    <div class={`callout ${tone}`} role="status">
      {tone === "busy" ? <span class="spinner" /> : <Icon name="alert" />}
      <div>
        <strong>{headline}</strong>
        {detail && (
          <p>
            <Message text={sentence(detail)} />
          </p>
        )}
        {fix && <p>{fix}</p>}
      </div>
    </div>
  );
}

export function Failure({ message }: { message: string | undefined }): VNode | null {
  if (!message) return null;
  return (
    <div class="callout bad" role="alert">
      <Icon name="alert" />
      <div>{sentence(message)}</div>
    </div>
  );
}
