// How quickly a long list answers, timed inside the page. No test rests on these.
import type { Page } from "playwright-core";

/** In milliseconds, each until the next frame has been drawn. It leaves the list as it found it. */
export async function measureList(page: Page): Promise<Record<string, unknown>> {
  await page.reload();
  const loadMs = await page.waitForFunction(() => document.querySelector("tbody tr") && Math.round(performance.now()));
  const answers = await page.evaluate(async () => {
    const search = document.querySelector<HTMLInputElement>("[type=search]");
    const first = search.value;
    const time = async (change: (round: number) => void) => {
      const times: number[] = [];
      for (let round = 0; round < 20; round++) {
        const begun = performance.now();
        change(round);
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
        times.push(Math.round(performance.now() - begun));
      }
      times.sort((a, b) => a - b);
      return { median: times[10], worst: times[19] };
    };
    const type = (value: string) => Object.assign(search, { value }).dispatchEvent(new Event("input"));
    return {
      searchMs: await time((round) => type(round % 2 ? first : `${first} ${round}`)),
      sortMs: await time(() => document.querySelector<HTMLElement>("th button").click()),
      scrollMs: await time((round) => document.querySelector(".scroller").scrollTo({ top: (19 - round) * 3000 })),
      rowsDrawn: document.querySelectorAll("tbody tr").length,
    };
  });
  return { loadMs: await loadMs.jsonValue(), ...answers };
}
