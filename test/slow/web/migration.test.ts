import { describe, expect, test } from "vitest";
import { isRoot } from "../../../src/system/home.ts";
import { sharedWeb } from "../../support/browser.ts";
import { card, follow, photograph, press, reports, sees, seesColour, typeLine } from "../../support/browser-steps.ts";
import { sharedFleet } from "../../support/fleet.ts";
import { boot } from "../../support/suite.ts";

describe.runIf(isRoot())("the web console with three hosts", () => {
  const fleet = sharedFleet();
  const web = sharedWeb(() => fleet.a);

  test("both consoles follow a VM to another host by themselves", async () => {
    await boot(fleet.a, { web: { display: true, hostName: "b" } });
    const serial = await web.open("virtualmachines/default/web/console");
    const terminal = serial.locator(".xterm-rows");
    await typeLine(serial, "kept=6; printf '\\033[42m\\033[2J' >/dev/tty1; echo $((kept * 7))nd");
    await sees(terminal, "42nd");
    const screen = await serial.context().newPage();
    await screen.goto(serial.url());
    await follow(screen, "Screen");
    await seesColour(screen, [0, 170, 0]);

    await press(screen, "Migrate");
    await screen.getByLabel("To host").selectOption("c");
    await sees(screen.getByRole("dialog"), "It is on b now");
    expect(await screen.locator("option:disabled").allInnerTexts()).toEqual(["b (there already)"]);
    await reports(screen, "Migrate web: done", () => press(screen.getByRole("dialog"), "Migrate"));
    expect((await fleet.runOf("web")).metadata.namespace).toBe("host-c");
    await sees(card(serial, "Serial console"), "on host c");
    await typeLine(serial, "printf '\\033[41m\\033[2J' >/dev/tty1; echo $((kept * 8))th");
    await sees(terminal, "48th");
    expect((await terminal.innerText()).match(/42nd/g)).toHaveLength(1);
    await seesColour(screen, [170, 0, 0]);
    expect(await screen.locator("canvas").count()).toBe(1);
    await photograph(screen, "migrated");
  });
});
