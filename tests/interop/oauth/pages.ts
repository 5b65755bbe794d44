// User actions on the gateway's OAuth pages.
import type { Page } from "playwright-core";
import { PRINCIPAL_ID } from "../support/gateway.ts";
import { USER } from "./gateway.ts";

export function clickButton(page: Page, name: string): Promise<void> {
  return page.getByRole("button", { name, exact: true }).click();
}

export async function signIn(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await page.getByLabel("Your key").fill(USER.key);
  await clickButton(page, "Sign in");
}

export async function grantConsent(page: Page): Promise<void> {
  await page.getByRole("radio", { name: PRINCIPAL_ID }).check();
  await clickButton(page, "Allow");
}
