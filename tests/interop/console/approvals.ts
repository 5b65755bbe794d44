// Approving and rejecting pending calls.
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import type { TestContext } from "node:test";
import type { Browser } from "playwright-core";
import { USER } from "../oauth/gateway.ts";
import { getHttpEndpoint, MODERN_SDK } from "../support/clients.ts";
import { PRINCIPAL_ID } from "../support/gateway.ts";
import { parseTextContent } from "../support/results.ts";
import {
  expandDetails,
  getButton,
  navigateTo,
  PHONE,
  signIn,
  submitForm,
  visitUrl,
  waitForText,
} from "./browser-actions.ts";
import { REFUND, startTestEnvironment } from "./environment.ts";

const EXPECTED_CONTENT = [{ type: "text", text: "done" }];
const PHONE_OPTIONS = { viewport: PHONE, isMobile: true, hasTouch: true };

export async function testApprovals(t: TestContext, browser: Browser): Promise<void> {
  await t.test("a pending call appears without a reload and returns once approved", async (t) => {
    const { origin } = await startTestEnvironment(t, 50_000);
    const page = await signIn(await visitUrl(t, browser, `${origin}/#/inbox`, PHONE_OPTIONS));
    await waitForText(page, "No call or payment is waiting");
    const client = await MODERN_SDK.connect(t, getHttpEndpoint(origin));
    const call = client.call(REFUND, { invoice: "INV-1" });

    const card = page.getByRole("article", { name: REFUND });
    for (const text of [PRINCIPAL_ID, "refunds", "INV-1", "min left"])
      await waitForText(card, text);
    await waitForText(page, "1 waiting.");
    await getButton(card, "Approve").tap();
    assert.deepEqual((await call).content, EXPECTED_CONTENT);
    await waitForText(card, /^Ran$/);
  });

  const { origin, agent, human, holdRefund } = await startTestEnvironment(t);

  await t.test(
    "the URL of a pending_human result opens the lock without deciding it",
    async (t) => {
      const client = await MODERN_SDK.connect(t, getHttpEndpoint(origin));
      const args = { invoice: "INV-2" };
      const { url, lockId } = parseTextContent(await client.call(REFUND, args));
      const page = await signIn(await visitUrl(t, browser, String(url), PHONE_OPTIONS));
      await page.goto("about:blank");
      await page.goto(String(url));
      await waitForText(page, "INV-2");
      assert.equal((await human(`v1/locks/${lockId}`)).state, "PENDING");

      await getButton(page, "Approve").tap();
      await waitForText(page, "Waiting for the agent");
      assert.deepEqual((await client.call(REFUND, args)).content, EXPECTED_CONTENT);
    },
  );

  await t.test("arguments are exact, and a rejection carries its notes", async (t) => {
    const numbers = ["9007199254740993", "0.10000000000000000001", "1.50"];
    const args = `{"invoice":"a\u202eb\u200bc\u{e0041}","2":[${numbers}],"1":{"a":"]\\",{"}}`;
    const { url, lockId } = await holdRefund(args);
    const page = await signIn(await visitUrl(t, browser, url));
    const argumentsElement = page.locator(".arguments");
    const expectedText = args.replace(/[^ -~]/gu, (character) => {
      return `⟨U+${character.codePointAt(0)?.toString(16).toUpperCase()}⟩`;
    });
    assert.equal((await argumentsElement.innerText()).replace(/\s/g, ""), expectedText);
    assert.equal(await argumentsElement.locator("mark").count(), 3);

    await submitForm(page, { "Notes, for the ledger and the agent": "Wrong customer" }, "Reject");
    await waitForText(page, "Wrong customer");
    const { state, notes } = await human(`v1/locks/${lockId}`);
    assert.deepEqual([state, notes], ["REJECTED", "Wrong customer"]);
  });

  await t.test("approval works by keyboard, and Enter in the notes does not submit", async (t) => {
    const { url, lockId } = await holdRefund({ invoice: "INV-3" });
    const page = await visitUrl(t, browser, url);
    const tabTo = async (selector: string): Promise<void> => {
      await page.locator(selector).waitFor();
      for (
        let pressCount = 0;
        !(await page.locator(`${selector}:focus`).count());
        pressCount += 1
      ) {
        assert.ok(pressCount < 20, `Tab never reaches ${selector}`);
        await page.keyboard.press("Tab");
      }
    };
    await tabTo("[name=key]");
    await page.keyboard.type(`${USER.key}\n`);
    await tabTo("[name=notes]");
    await page.keyboard.type("Checked\n");
    await tabTo("button:text-is('Approve')");
    assert.equal((await human(`v1/locks/${lockId}`)).state, "PENDING");
    await page.keyboard.press("Enter");
    await page.locator("article:focus", { hasText: "Approved" }).waitFor();
  });

  await t.test("a stale poll response does not reopen a decided lock", async (t) => {
    const { url, lockId } = await holdRefund({ invoice: "INV-4" });
    const page = await signIn(await visitUrl(t, browser, url));
    const polls = new EventEmitter();
    await page.route(`**/v1/locks/${lockId}`, (route) => polls.emit("poll", route));
    const [delayedRoute] = await once(polls, "poll");
    const response = await delayedRoute.fetch();
    await getButton(page, "Approve").click();
    await waitForText(page, "Approved");
    await Promise.all([once(polls, "poll"), delayedRoute.fulfill({ response })]);
    assert.equal(await getButton(page, "Approve").count(), 0);
  });

  await t.test("a review is flagged, and the ledger shows its number intact", async (t) => {
    const params = '{"name":"billing__invoice","arguments":{"amount":9007199254740993}}';
    await agent("mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`);
    const page = await signIn(await visitUrl(t, browser, `${origin}/#/inbox`));
    await getButton(page, "Flag it").click();
    await waitForText(page.getByRole("article"), "Rejected");
    await expandDetails(await navigateTo(page, "activity"));
    await waitForText(page, "9007199254740993");
  });

  await t.test("an expired session prompts for the key, then returns to the lock", async (t) => {
    const { url } = await holdRefund({ invoice: "INV-5" });
    const page = await signIn(await visitUrl(t, browser, url, { expectedErrorStatus: 401 }));
    await page.context().clearCookies();
    await waitForText(await signIn(page), "INV-5");
  });
}
