/**
 * Gives the keys back to the console that is shown, if there is one. After a button such as Restart, the Enter that
 * is meant for the guest would otherwise press the button again, and letters would be shortcuts.
 */
export function focusConsole(): void {
  const well = document.querySelector(".takes-keys");
  const input = well?.querySelector<HTMLElement>("textarea, canvas[tabindex]");
  (input ?? well?.querySelector<HTMLElement>("[tabindex]"))?.focus();
}
