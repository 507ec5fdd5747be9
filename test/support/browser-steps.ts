// What a user does and sees in the web console.
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Locator, Page } from "playwright-core";
import { PATIENCE_MS } from "./browser.ts";
import { until } from "./wait.ts";

export function sees(place: Page | Locator, text: string | RegExp): Promise<void> {
  return place.getByText(text).first().waitFor();
}

export function press(place: Page | Locator, button: string): Promise<void> {
  return place.getByRole("button", { name: button, exact: true }).click();
}

export function follow(page: Page, link: string): Promise<void> {
  return page.getByRole("main").getByRole("link", { name: link, exact: true }).first().click();
}

export function card(page: Page, name: string): Locator {
  return page.getByRole("region", { name, exact: true });
}

export function rows(page: Page): Locator {
  return page.locator("main tbody tr");
}

export function field(page: Page, label: string): Locator {
  return page.getByRole("main").getByLabel(label, { exact: true });
}

export async function fill(page: Page, answers: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(answers)) await field(page, label).fill(value);
}

/** Waits until a button is disabled, and gives this reason. */
export function seesUnavailable(page: Page, button: string, why: string): Promise<void> {
  return page.getByRole("button", { name: button, exact: true, disabled: true }).and(page.getByTitle(why)).waitFor();
}

/** Presses a button, and resolves to the file that the browser then saves. */
export async function download(page: Page, button: string): Promise<{ name: string; url: string; bytes: Buffer }> {
  const [saved] = await Promise.all([page.waitForEvent("download"), press(page, button)]);
  return { name: saved.suggestedFilename(), url: saved.url(), bytes: await readFile(await saved.path()) };
}

/** Within the page, with no reload. */
export function goTo(page: Page, place: string): Promise<unknown> {
  return page.evaluate((hash) => Object.assign(location, { hash }) && undefined, `#/${place}`);
}

/** Presses an action's button, fills in its dialog, and confirms. */
export async function act(page: Page, action: string, answers: Record<string, string> = {}): Promise<void> {
  await press(page.getByRole("main"), action);
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(answers)) await dialog.getByLabel(label, { exact: true }).fill(value);
  await press(dialog, action);
  await dialog.waitFor({ state: "detached" });
}

/** Does something, and waits until it is reported. That lasts only seconds, so a poll could miss it under load. */
export async function reports(page: Page, outcome: string, doing: () => Promise<void>): Promise<void> {
  const record = await page.locator(".tasks").evaluateHandle((list) => {
    const texts: string[] = [];
    const all = { subtree: true, childList: true, characterData: true };
    new MutationObserver(() => texts.push(list.textContent)).observe(list, all);
    return texts;
  });
  await doing();
  await until(outcome, async () => (await record.jsonValue()).some((text) => text.includes(outcome)), PATIENCE_MS);
}

/** Types a line at the prompt of the serial console, once that is connected. */
export async function typeLine(page: Page, line: string): Promise<void> {
  const frame = card(page, "Serial console");
  await sees(frame, /^Connected$/);
  await frame.locator(".xterm").click();
  await page.keyboard.press("Enter");
  await until("a prompt", async () => /#\s*$/.test(await frame.locator(".xterm-rows").innerText()), PATIENCE_MS);
  await page.keyboard.type(`${line}\n`);
}

/** Waits until a part of the guest's screen is of about this colour. */
export async function seesColour(page: Page, colour: [number, number, number]): Promise<void> {
  const countPixels = (canvas: HTMLCanvasElement, wanted: number[]): number => {
    const data = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    let count = 0;
    for (let at = 0; at < data.length; at += 4)
      if (wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 24)) count++;
    return count;
  };
  const canvas = card(page, "Screen").locator("canvas");
  await until(`${colour} on the screen`, async () => (await canvas.evaluate(countPixels, colour)) > 2000, PATIENCE_MS);
}

/** Saves the page in both themes, if HEARTH_TEST_SCREENSHOTS names a folder. */
export async function photograph(page: Page, name: string): Promise<void> {
  const folder = process.env.HEARTH_TEST_SCREENSHOTS;
  if (!folder) return;
  await mkdir(folder, { recursive: true });
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
  }
}
