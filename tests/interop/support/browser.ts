// Headless system Chromium that resolves only loopback hosts.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { TestContext } from "node:test";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { LOOPBACK } from "./http.ts";

const TIMEOUT_MS = 20_000;
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${LOOPBACK}, EXCLUDE localhost`,
];

/** Launching is slow, so subtests should share the browser. */
export async function launchBrowser(t: TestContext): Promise<Browser> {
  const directories = process.env.PATH?.split(delimiter) ?? [];
  const executablePath = directories
    .map((directory) => join(directory, "chromium"))
    .find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  const browser = await chromium.launch({ executablePath, args: FLAGS });
  t.after(() => browser.close());
  return browser;
}

/** Opens a page in a new browser context, with separate cookies. */
export async function openPage(
  t: TestContext,
  browser: Browser,
  options?: BrowserContextOptions,
): Promise<Page> {
  const page = await browser.newPage(options);
  t.after(() => page.close());
  page.setDefaultTimeout(TIMEOUT_MS);
  return page;
}
