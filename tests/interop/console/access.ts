// The Access page and role-based page visibility.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import type { Browser } from "playwright-core";
import { connectAuthorizedClient } from "../oauth/clients.ts";
import { grantConsent } from "../oauth/pages.ts";
import { PRINCIPAL_ID } from "../support/gateway.ts";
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
import { createRestClient, ROLE_KEYS, startTestEnvironment } from "./environment.ts";

const PAGES_BY_ROLE = {
  admin: ["Overview", "Tools", "Spend", "Evidence", "Access"],
  approver: ["Overview", "Inbox", "Tools", "Spend", "Evidence"],
  auditor: ["Overview", "Inbox", "Activity", "Tools", "Spend", "Evidence"],
  nobody: ["Overview", "Tools"],
};

export async function testAccess(t: TestContext, browser: Browser): Promise<void> {
  const { origin, agent, holdRefund } = await startTestEnvironment(t);
  const page = await signIn(await visitUrl(t, browser, `${origin}/#/access`));

  await t.test("a minted key is shown once, and works until it is revoked", async () => {
    const identities = getPanel(page, "Machine identities");
    await submitForm(identities, { Id: "agt_new", Scopes: "tools:echo" }, "Mint");
    const key = await identities.locator("pre").innerText();
    await createRestClient(origin, key)("v1/capabilities");
    await navigateTo(page, "access");
    assert.ok(!(await page.content()).includes(key));
    await getButton(getRow(identities, "agt_new"), "Revoke").click();
    await waitForText(identities, "Revoked");
    await assert.rejects(createRestClient(origin, key)("v1/capabilities"), { message: /^401/ });
  });

  await t.test("the vault stores, replaces and deletes", async () => {
    const vault = getPanel(page, "Vault");
    for (const version of ["1", "2"]) {
      await submitForm(vault, { Entry: "token", Secret: `secret-${version}` }, "Store");
      await vault.getByRole("cell", { name: version, exact: true }).waitFor();
      assert.equal(await vault.getByLabel("Secret").inputValue(), "");
    }
    await getButton(vault, "Delete").click();
    await waitForText(vault, "The vault is empty");
  });

  await t.test("a suspension blocks requests until it is lifted", async () => {
    const suspensions = getPanel(page, "Emergency stop");
    await submitForm(suspensions, { Name: PRINCIPAL_ID, Reason: "Looping" }, "Suspend");
    await getRow(suspensions, "Looping").waitFor();
    await assert.rejects(agent("v1/claims", { title: "Stopped" }), { message: /^403/ });
    await getButton(suspensions, "Lift").click();
    await waitForText(suspensions, "Nothing is suspended");
    await agent("v1/claims", { title: "Running" });
  });

  await t.test("the consent page shares the session, and its grant is revoked", async (t) => {
    let hasAllowed = false;
    const client = await connectAuthorizedClient(t, new URL("/mcp", origin), async (url) => {
      // The client requests authorization again after its grant is revoked.
      if (hasAllowed) return;
      hasAllowed = true;
      await page.goto(url);
      await grantConsent(page);
      await page.waitForURL(/\/callback/);
    });
    await page.goto(`${origin}/#/access`);
    const grant = getRow(page, "TypeScript client");
    await getButton(grant, "Revoke").click();
    await waitForText(grant, "Revoked");
    // The SDK warns that its refresh was rejected.
    t.mock.method(console, "warn", () => {});
    await assert.rejects(client.callTool({ name: "echo_ping" }));
  });

  await holdRefund({ invoice: "INV-1" });
  for (const role of ["admin", "approver", "auditor", "nobody"] as const) {
    await t.test(`${role} has only the pages of that role`, async (t) => {
      const page = await signIn(await visitUrl(t, browser, origin), ROLE_KEYS[role]);
      assert.deepEqual(await page.locator("nav a").allInnerTexts(), PAGES_BY_ROLE[role]);
      for (const title of ["Inbox", "Activity", "Tools", "Spend", "Evidence", "Access"]) {
        await navigateTo(page, title.toLowerCase());
        const text = await page.locator("main").innerText();
        assert.equal(
          text.includes("not for your roles"),
          !PAGES_BY_ROLE[role].includes(title),
          title,
        );
        const canApprove = role === "approver" && title === "Inbox";
        assert.equal(await getButton(page, "Approve").count(), Number(canApprove));
      }
    });
  }
}
