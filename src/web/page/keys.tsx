// Shortcuts. A control with data-key answers to that key, and g with a letter goes to a section.
import { focusConsole } from "./consoles/focus.ts";
import { entriesOf, SECTIONS, viewOf } from "./kinds/views.ts";
import { Dialog, dialog } from "./parts/dialog.tsx";
import { focusFirstRow } from "./parts/table.tsx";
import { go, listLink } from "./state/route.ts";

const PLACES = [
  { letter: "o", title: "Overview", link: "#/" },
  ...Object.values(SECTIONS)
    .flatMap(entriesOf)
    .map(([kind, letter]) => ({ letter, title: viewOf(kind).title, link: listLink(kind) })),
];

const KEYS = {
  "/": "Search",
  "j k": "Next and previous row",
  "Home End": "First and last row",
  Enter: "Open the row",
  "x X": "Select a row, or up to it",
  a: "To the selection's actions",
  Esc: "Clear the selection",
  c: "Create",
  e: "Edit",
  u: "Up to the list",
  "1 … 7": "An object's tabs",
  "Ctrl ]": "Leave a console",
  t: "Change the theme",
  "?": "These keys",
};

export function listenForKeys(): void {
  let going = false;

  function handle(key: string, target: HTMLElement): boolean {
    const typing = target.matches("input:not([type=checkbox]), textarea, select, form *");
    if (typing && target.matches("[type=search]") && (key === "ArrowDown" || key === "Enter")) return focusFirstRow();
    if (typing) return false;
    const place = going && PLACES.find(({ letter }) => letter === key);
    going = !going && key === "g";
    if (place) go(place.link);
    if (place || going) return true;
    if (key === "j" || key === "k") return focusFirstRow();
    const control = document.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`);
    if (control?.matches("a, button")) control.click();
    else control?.focus();
    return control !== null;
  }

  addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey, altKey, defaultPrevented } = event;
    if (ctrlKey || metaKey || altKey || defaultPrevented || !(target instanceof HTMLElement)) return;
    if (!dialog.get() && !target.closest(".takes-keys") && handle(key, target)) event.preventDefault();
  });
  addEventListener("click", ({ target, isTrusted }) => {
    // A click that a shortcut made comes from a user who has left the console on purpose.
    const isOnControl = isTrusted && target instanceof Element && target.closest("button, .tabs [aria-current]");
    if (isOnControl && !dialog.get()) focusConsole();
  });
}

export function showKeys(): void {
  const lists = [Object.entries(KEYS), PLACES.map(({ letter, title }) => [`g ${letter}`, title])];
  dialog.set(
    <Dialog title="Keys">
      <div class="keys">
        {lists.map((list, index) => (
          <dl key={index}>
            {list.map(([keys = "", does]) => (
              <div key={keys}>
                <dt>{keys.split(" ").map((key) => (key === "…" ? key : <kbd key={key}>{key}</kbd>))}</dt>
                <dd>{does}</dd>
              </div>
            ))}
          </dl>
        ))}
      </div>
    </Dialog>,
  );
}
