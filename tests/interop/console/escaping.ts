// Untrusted strings are rendered as text, never as markup.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import type { Browser } from "playwright-core";
import {
  expandDetails,
  getPanel,
  navigateTo,
  signIn,
  visitUrl,
  waitForText,
} from "./browser-actions.ts";
import { startTestEnvironment } from "./environment.ts";
import { populateGateway } from "./populate.ts";

const MARKUP = "'><img/src=x/onerror=alert(1)><blink>&amp;</blink>";

export async function testEscaping(t: TestContext, browser: Browser): Promise<void> {
  const environment = await startTestEnvironment(t);
  const page = await signIn(await visitUrl(t, browser, environment.origin));
  const { paths, report } = await populateGateway(t, environment, page, MARKUP);

  async function assertMarkupEscaped(): Promise<void> {
    await expandDetails(page);
    await waitForText(page, MARKUP);
    assert.equal(await page.locator("blink, [onerror], [src^=x]").count(), 0);
  }

  for (const path of paths) {
    await t.test(`on ${path.replace(/\/.*/, "/ID")}`, () =>
      navigateTo(page, path).then(assertMarkupEscaped),
    );
  }
  await t.test("in an upstream's error", async () => {
    environment.upstream.failure = MARKUP;
    await waitForText(getPanel(await navigateTo(page, "tools"), "Upstream health"), MARKUP);
    await assertMarkupEscaped();
  });
  await t.test("in the sealed report", () => page.goto(report).then(assertMarkupEscaped));
}
