import type { VNode } from "preact";

/** Strokes on a grid of 16. */
const PATHS = {
  overview: "M2 2h5v5H2zM9 2h5v5H9zM2 9h5v5H2zM9 9h5v5H9z",
  machine: "M2 3h12v8H2zM5.5 14h5M8 11v3",
  snapshot: "M2 5h3l1-2h4l1 2h3v8H2zM10 9a2 2 0 1 1-4 0 2 2 0 0 1 4 0",
  catalog: "M3 2h10v12H3zM5.5 5h5M5.5 8h5M5.5 11h3",
  pool: "M2 6h8v7H2zM4 6V4h8v7h-2M6 4V2h8v7h-2",
  move: "M2 5h11l-2.5-2.5M14 11H3l2.5 2.5",
  host: "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.8h.5M4.5 11.3h.5",
  process: "M2 3h12v10H2zM4.5 6l2 2-2 2M8.5 10h3",
  image: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  key: "M8 11a3 3 0 1 1-6 0 3 3 0 0 1 6 0M7.2 8.8L13.5 2.5M11 5l2 2",
  volume: "M3 4c0-2.5 10-2.5 10 0s-10 2.5-10 0v8c0 2.5 10 2.5 10 0V4M3 8c0 2.5 10 2.5 10 0",
  network: "M6 2h4v3H6zM2 11h4v3H2zM10 11h4v3h-4zM8 5v3M4 11V8h8v3",
  cluster: "M8 1.5l5.5 3.2v6.6L8 14.5l-5.5-3.2V4.7zM8 8v6.5M8 8l5.5-3.3M8 8L2.5 4.7",
  claim: "M4 14V2.5h8L10 5.5l2 3H4",
  offer: "M2 2h6l6 6-6 6-6-6zM5 5h.3",
  rental: "M3.5 2h9v12l-2.2-1.5L8 14l-2.3-1.5L3.5 14zM6 5.5h4M6 8.5h4",
  provider: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M2 8h12M8 2c3 3 3 9 0 12-3-3-3-9 0-12",
  event: "M1.5 8h3l2-5 3 10 2-5h3",
  folder: "M2 3.5h4L7.5 5H14v8H2z",
  file: "M4 2h5l3 3v9H4zM9 2v3h3",
  gauge: "M3 12.5a6 6 0 1 1 10 0M8 9.5l2.5-3.5",
  edit: "M3 13l.7-3L11 2.7 13.3 5 6 12.3z",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.5 10.5L14 14",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  lock: "M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7",
  alert: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  theme: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M8 2v12M8 5h5M8 8h6M8 11h5",
  keyboard: "M1.5 4h13v8h-13zM4 6.5h.5M7.7 6.5h.6M11.5 6.5h.5M5 9.5h6",
};
export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
