// The main workflows of the Activity, Tools, Spend and Evidence pages.
import assert from "node:assert/strict";
import { join } from "node:path";
import type { TestContext } from "node:test";
import type { Browser } from "playwright-core";
import { PRINCIPAL_ID } from "../support/gateway.ts";
import { CLI, createTemporaryDirectory } from "../support/paths.ts";
import { runCommand } from "../support/process.ts";
import {
  getButton,
  getPanel,
  getRow,
  navigateTo,
  signIn,
  submitForm,
  visitUrl,
  waitForText,
} from "./browser-actions.ts";
import { REFUND, startTestEnvironment } from "./environment.ts";

export async function testWorkflows(t: TestContext, browser: Browser): Promise<void> {
  const { origin, agent, upstream } = await startTestEnvironment(t);
  const page = await signIn(await visitUrl(t, browser, origin));

  await t.test("the ledger is filtered, verified and exported", async (t) => {
    const publicKey = await page.locator("dt:text('Public key') + dd").innerText();
    for (const name of ["calc__evaluate", ...Array(30).fill("echo_ping")]) {
      await agent("mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name } });
    }
    await waitForText(await navigateTo(page, "activity"), "30Calls");
    await getButton(page, "Show more").click();
    await getRow(page, "echo_ping").nth(29).waitFor();
    await page.getByRole("combobox").selectOption("Refusals");
    await submitForm(page, { Principal: PRINCIPAL_ID }, "Filter");
    await getRow(page, "echo_ping").first().waitFor({ state: "detached" });
    await getRow(page, "tool.denied").waitFor();

    await getButton(page, "Verify the ledger").click();
    await waitForText(page, /Whole: \d+ records/);
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      getButton(page, "Export").click(),
    ]);
    const cwd = await createTemporaryDirectory(t);
    await download.saveAs(join(cwd, "ledger.jsonl"));
    const verifyArgs = ["audit", "verify", "ledger.jsonl", `--public-key=${publicKey}`];
    await runCommand(CLI, verifyArgs, { cwd, env: {} });
  });

  await t.test("tools show their cost, drift, a principal's list and a dry run", async () => {
    upstream.tools.push("payout");
    await navigateTo(page, "tools");
    await waitForText(getRow(getPanel(page, "Upstream health"), "Drifted"), "payout");
    await page.getByRole("searchbox").fill("refund");
    await getRow(getPanel(page, "Tokens by tool"), REFUND).waitFor();

    const principalPanel = getPanel(page, "As a principal");
    await principalPanel.getByRole("combobox").selectOption(PRINCIPAL_ID);
    await getRow(principalPanel, REFUND).waitFor();
    await submitForm(principalPanel, { Tool: REFUND, "Arguments, as JSON": "{" }, "Dry run");
    await waitForText(principalPanel.getByRole("alert"), "JSON");
    await submitForm(principalPanel, { "Arguments, as JSON": '{"invoice": "INV-1"}' }, "Dry run");
    await waitForText(principalPanel, "Pending human");
    await waitForText(principalPanel, "refunds");
  });

  await t.test("a mandate is granted, used with a countersignature, and revoked", async () => {
    await navigateTo(page, "spend");
    await submitForm(page, { Amount: "1,200", Through: "2099-12-31" }, "Grant");
    await waitForText(page.getByRole("alert"), "no commas");
    await submitForm(page, { Amount: "200.5", Merchant: "stripe.com" }, "Grant");
    await waitForText(page, "Granted 200.50 USD");

    await agent("v1/proposals", { merchant: { url: "https://stripe.com" }, total: "80.00" });
    await navigateTo(page, "spend");
    await getRow(page, "Pending").getByRole("link").click();
    await waitForText(page, "80.00 USD at stripe.com");
    await getButton(page, "Countersign").click();
    await waitForText(page, "Approved");

    await navigateTo(page, "spend");
    const mandate = getRow(page, "200.50 USD");
    await waitForText(mandate, "120.50 USD");
    await getButton(mandate, "Revoke").click();
    await waitForText(mandate, "Revoked");
  });

  await t.test("a claim is found in the inbox and locked, and its report opens", async () => {
    const { id } = await agent("v1/claims", { title: "Office lease" });
    await agent(`v1/claims/${id}/documents`, { name: "lease.txt", content: "24 at 1,000" });
    await agent("v1/engines/lease", { claimId: id, amount: 1000, periods: 24, annualIbr: 0.05 });
    await navigateTo(page, "inbox");
    await page.getByRole("link", { name: "Office lease" }).click();
    await getRow(page, "lease.txt").waitFor();
    assert.equal(await page.locator(".schedule tbody tr").count(), 24);

    await submitForm(page, { Notes: "Agreed to the contract" }, "Lock and seal");
    await page.getByRole("link", { name: "Open the sealed report" }).click();
    await page.waitForURL(/format=html/);
    await waitForText(page, "Agreed to the contract");
  });
}
