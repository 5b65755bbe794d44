// Takes the README's screenshots. With a directory argument, also saves every page there.
import { join } from "node:path";
import { test } from "node:test";
import type { BrowserContextOptions } from "playwright-core";
import { launchBrowser, openPage } from "../support/browser.ts";
import { ROOT } from "../support/paths.ts";
import { startSeededGateway } from "./seed.ts";

const DESKTOP: BrowserContextOptions = { viewport: { width: 1280, height: 800 } };
const PHONE: BrowserContextOptions = { viewport: { width: 390, height: 800 }, colorScheme: "dark" };

test("console screenshots", async (t) => {
  const [{ origin, humanKey, lockId, claimId }, browser] = await Promise.all([
    startSeededGateway(t),
    launchBrowser(t),
  ]);
  const takeScreenshot = async (
    options: BrowserContextOptions,
    route: string,
    path: string,
    fullPage = false,
  ): Promise<void> => {
    const page = await openPage(t, browser, options);
    if (route) await page.request.post(`${origin}/oauth/session`, { data: { key: humanKey } });
    await page.goto(`${origin}/#/${route}`);
    await page.locator("h1").waitFor();
    await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
    await page.screenshot({ path, fullPage });
    await page.close();
  };

  await takeScreenshot(DESKTOP, "spend", join(ROOT, "docs/images/spend.png"));
  await takeScreenshot(PHONE, `inbox/${lockId}`, join(ROOT, "docs/images/approval.png"));
  const directory = process.argv[2];
  if (!directory) return;
  for (const route of [
    "",
    "inbox",
    "activity",
    "tools",
    "spend",
    "evidence",
    `evidence/${claimId}`,
    "access",
  ]) {
    const name = route.replace(claimId, "claim").replace("/", "-") || "home";
    await takeScreenshot(DESKTOP, route, join(directory, `${name}.png`), true);
    await takeScreenshot(PHONE, route, join(directory, `${name}-phone.png`), true);
  }
});
