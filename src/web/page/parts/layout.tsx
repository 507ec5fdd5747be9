import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";

interface PageProps {
  title: string;
  /** The list that it belongs to. */
  parent?: { title: string; link: string };
  beside?: ComponentChildren;
  actions?: ComponentChildren;
  /** It takes the window's height, and what is in it scrolls. */
  fills?: boolean;
  children: ComponentChildren;
}

export function Page({ title, parent, beside, actions, fills, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · hearth`;
  }, [title]);
  return (
    <div class={fills ? "page fills" : "page"}>
      <header>
        {parent && (
          <a class="parent" href={parent.link} data-key="u">
            {parent.title}
          </a>
        )}
        <h1>{title}</h1>
        {beside}
        <div class="actions">{actions}</div>
      </header>
      {children}
    </div>
  );
}

export function Card(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

/** Those with no value are left out. */
export type Facts = Record<string, ComponentChildren>;

export function FactList({ facts }: { facts: Facts }): VNode {
  const known = Object.entries(facts).filter(([, value]) => value || value === 0);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
