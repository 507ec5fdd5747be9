import { cell } from "./cell.ts";

const THEMES = ["system", "light", "dark"] as const;

export const theme = cell(THEMES.find((each) => each === localStorage.getItem("theme")) ?? "system");
document.documentElement.dataset.theme = theme.get();

export function nextTheme(): void {
  const next = THEMES[THEMES.indexOf(theme.get()) + 1] ?? "system";
  localStorage.setItem("theme", next);
  document.documentElement.dataset.theme = next;
  theme.set(next);
}
