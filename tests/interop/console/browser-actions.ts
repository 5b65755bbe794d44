// Browser actions and locators. A test fails if its page logs an error.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import { USER } from "../oauth/gateway.ts";
import { openPage } from "../support/browser.ts";

export const PHONE = { width: 360, height: 740 };
export const DESKTOP = { width: 1280, height: 800 };

interface VisitOptions extends BrowserContextOptions {
  /** An HTTP error status that the test causes, which Chromium logs as an error. */
  expectedErrorStatus?: number;
}

export async function visitUrl(
  t: TestContext,
  browser: Browser,
  url: string,
  { expectedErrorStatus, ...options }: VisitOptions = {},
): Promise<Page> {
  const page = await openPage(t, browser, options);
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(String(error)));
  // Content security policy violations are also reported as console messages.
  page.on("console", (message) => {
    const isExpected = message.text().includes(`status of ${expectedErrorStatus}`);
    if (message.type() === "error" && !isExpected) {
      errors.push(`${message.text()} ${message.location().url}`);
    }
  });
  page.on("dialog", (dialog) => {
    if (dialog.type() !== "confirm") errors.push(`a dialog: ${dialog.message()}`);
    return dialog.accept();
  });
  t.after(() => assert.deepEqual(errors, []));
  await page.goto(url);
  return page;
}

export async function signIn(page: Page, key = USER.key): Promise<Page> {
  await submitForm(page, { "Your key": key }, "Sign in");
  await getButton(page, "Sign in").waitFor({ state: "detached" });
  return waitForLoad(page);
}

/** Navigates to the hash route `path` and waits until the page has loaded. */
export async function navigateTo(page: Page, path: string): Promise<Page> {
  const heading = await page.waitForSelector("h1");
  const url = new URL(`#/${path}`, page.url()).href;
  await (url === page.url() ? page.reload() : replacePage());
  return waitForLoad(page);

  async function replacePage(): Promise<void> {
    await page.goto(url);
    await heading.waitForElementState("hidden");
  }
}

export async function waitForLoad(page: Page): Promise<Page> {
  await page.locator("main:has(h1):not(:has([aria-busy]))").waitFor();
  return page;
}

export function expandDetails(page: Page): Promise<void> {
  return page.evaluate(
    "document.querySelectorAll('details').forEach((details) => (details.open = true))",
  );
}

export function getButton(scope: Page | Locator, name: string): Locator {
  return scope.getByRole("button", { name, exact: true });
}

export function getPanel(page: Page, name: string): Locator {
  return page.locator("section", { has: page.getByRole("heading", { name, exact: true }) });
}

export function getRow(scope: Page | Locator, hasText: string): Locator {
  return scope.getByRole("row").filter({ hasText });
}

export function waitForText(scope: Page | Locator, text: string | RegExp): Promise<void> {
  return scope.getByText(text).first().waitFor();
}

export async function submitForm(
  scope: Page | Locator,
  fields: Record<string, string>,
  name: string,
): Promise<void> {
  for (const [label, value] of Object.entries(fields)) {
    await scope.getByRole("textbox", { name: label, exact: true }).fill(value);
  }
  await getButton(scope, name).click();
}
