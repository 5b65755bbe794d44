// Accessibility checks of every populated page, in both color schemes and both viewports.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import axe from "axe-core";
import type { Browser, Page } from "playwright-core";
import { DESKTOP, navigateTo, PHONE, signIn, visitUrl, waitForLoad } from "./browser-actions.ts";
import { startTestEnvironment } from "./environment.ts";
import { populateGateway } from "./populate.ts";

/** Text with no line-break opportunity, followed by hidden characters. */
const UNBREAKABLE_TEXT = `${"W".repeat(50)}${"\u00ad".repeat(10)}`;
// Preloading would fetch the style sheet in a way that the content security policy may refuse.
const AXE_OPTIONS: axe.RunOptions = { preload: false, resultTypes: ["violations"] };

export async function testAccessibility(t: TestContext, browser: Browser): Promise<void> {
  const environment = await startTestEnvironment(t);
  const page = await waitForLoad(await visitUrl(t, browser, environment.origin));
  await t.test("before signing in", () => checkAccessibility(page));

  const { paths } = await populateGateway(t, environment, await signIn(page), UNBREAKABLE_TEXT);
  for (const path of paths) {
    await t.test(path.replace(/\/.*/, "/ID"), () =>
      navigateTo(page, path).then(checkAccessibility),
    );
  }
}

async function checkAccessibility(page: Page): Promise<void> {
  await page.evaluate(`window.axe || (() => {${axe.source}})()`);
  const errors: string[] = [];
  for (const viewport of [PHONE, DESKTOP]) {
    await page.setViewportSize(viewport);
    const width = await page.evaluate<number>("document.documentElement.scrollWidth");
    if (width > viewport.width) errors.push(`${viewport.width} px: scrollWidth is ${width} px`);

    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      // The schemes differ only in colour.
      const options =
        colorScheme === "dark" ? { ...AXE_OPTIONS, runOnly: ["color-contrast"] } : AXE_OPTIONS;
      const violations = await page.evaluate<axe.Result[]>(
        `axe.run(${JSON.stringify(options)}).then((results) => results.violations)`,
      );
      for (const { id, impact, nodes } of violations) {
        if (impact !== "serious" && impact !== "critical") continue;
        const [{ html, failureSummary } = {}] = nodes;
        errors.push(`${viewport.width} px, ${colorScheme}: ${id} at ${html}. ${failureSummary}`);
      }
    }
  }
  assert.deepEqual(errors, []);
}
