import type { TargetedPointerEvent, VNode } from "preact";
import { useState } from "preact/hooks";
import { durationText } from "../logic/format.ts";
import { HISTORY_MS, type Point } from "../logic/samples.ts";
import { Card } from "../parts/layout.tsx";

const SPANS_MS = [60_000, 120_000, 300_000, HISTORY_MS];

interface PlotProps {
  title: string;
  note: string;
  lines: Point[][];
  /** The top of the scale is a multiple of this, and at least `least`. */
  unit: number;
  least: number;
  text(value: number): string;
  /** Why there is no present value. */
  trouble?: string;
}

export function Plot({ title, note, lines, unit, least, text, trouble }: PlotProps): VNode {
  const [pointer, setPointer] = useState<number>();
  const points = lines.flat();
  const now = Date.now();
  const spanMs = SPANS_MS.find((span) => now - (points[0]?.at ?? now) <= span) ?? HISTORY_MS;
  const top = unit * Math.ceil(Math.max(1, least, ...points.map(({ value }) => value)) / unit);
  const x = ({ at }: Point): number => 100 - (100 * (now - at)) / spanMs;
  const y = ({ value }: Point): number => 100 - (100 * value) / top;
  const pointed =
    pointer === undefined
      ? undefined
      : points.toSorted((a, b) => Math.abs(x(a) - pointer) - Math.abs(x(b) - pointer))[0];
  const shown = pointed ?? (trouble ? undefined : points.at(-1));

  function onPointerMove({ currentTarget, clientX }: TargetedPointerEvent<SVGSVGElement>): void {
    const { left, width } = currentTarget.getBoundingClientRect();
    setPointer((100 * (clientX - left)) / width);
  }

  const reading = (
    <>
      <small>{pointed ? `${durationText(now - pointed.at)} ago` : note}</small>
      <b class="reading">{shown && text(shown.value)}</b>
    </>
  );
  return (
    <Card title={title} aside={reading}>
      <div class="plot">
        <div class="scale">
          <span>{text(top)}</span>
          <span>{text(top / 2)}</span>
          <span>0</span>
        </div>
        <svg
          viewBox="0 0 100 100"
          preserveAspectRatio="none"
          role="img"
          aria-label={`${title} over the last ${durationText(spanMs)}`}
          onPointerMove={onPointerMove}
          onPointerLeave={() => setPointer(undefined)}
        >
          <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
          {lines.map((line) => {
            const path = `M${line.map((point) => `${x(point)} ${y(point)}`).join("L")}`;
            return (
              <g key={line[0]?.at}>
                <path class="area" d={`${path}V100H${line.map(x)[0]}z`} />
                <path class="line" d={`${path}h0`} />
              </g>
            );
          })}
          {pointed && <path class="cursor" d={`M${x(pointed)} 0V100`} />}
        </svg>
        {(trouble || points.length === 0) && <p>{trouble ?? "Waiting for readings…"}</p>}
        <div class="times">
          <span>{durationText(spanMs)} ago</span>
          <span>now</span>
        </div>
      </div>
    </Card>
  );
}
