// The home page in each kind of deployment.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { TestContext } from "node:test";
import type { Browser } from "playwright-core";
import { USER } from "../oauth/gateway.ts";
import { AGENT_KEY, prepareDefaultConfig, SECRETS, startLocal } from "../support/gateway.ts";
import { CLI, createTemporaryDirectory, ROOT } from "../support/paths.ts";
import { startVercel } from "../support/vercel-runtime.ts";
import {
  getButton,
  navigateTo,
  signIn,
  submitForm,
  visitUrl,
  waitForText,
} from "./browser-actions.ts";

const MAX_FIRST_LOAD_BYTES = 150_000;

export async function testHomePage(t: TestContext, browser: Browser): Promise<void> {
  const logOnly = await prepareDefaultConfig(t, { ...SECRETS, GATEWAY_HUMAN_KEY: USER.key });
  const origin = await startLocal(t, logOnly);

  await t.test(
    "an anonymous user sees the fingerprint and a snippet for each client",
    async (t) => {
      const permissions = ["clipboard-read", "clipboard-write"];
      const page = await visitUrl(t, browser, origin, { permissions });
      const identity = await fetch(`${origin}/.well-known/governed-mcp.json`);
      await waitForText(page, ((await identity.json()) as { fingerprint: string }).fingerprint);
      for (const client of await page.getByRole("option").allInnerTexts()) {
        await page.getByRole("combobox").selectOption(client);
        await getButton(page, "Copy").click();
        await waitForText(page, "Copied");
        const copied = await page.evaluate<string>("navigator.clipboard.readText()");
        assert.ok(copied.includes(`${origin}/mcp`), `${client}: ${copied}`);
      }
    },
  );

  await t.test("the first load is under the size limit", async (t) => {
    const page = await visitUrl(t, browser, origin);
    await waitForText(page, "Fingerprint");
    const sizes = await page.evaluate<number[]>(
      "performance.getEntries().map((entry) => entry.transferSize ?? 0)",
    );
    const bytes = sizes.reduce((sum, size) => sum + size);
    t.diagnostic(`${bytes} bytes`);
    assert.ok(bytes > 0 && bytes < MAX_FIRST_LOAD_BYTES, `${bytes} bytes`);
  });

  await t.test("Vercel's static files have the gateway's security headers", async () => {
    const { headers } = JSON.parse(await readFile(join(ROOT, "vercel.json"), "utf8"));
    const declared: { key: string; value: string }[] = headers[0].headers;
    assert.ok(declared.some(({ key }) => key === "Content-Security-Policy"));
    for (const path of ["/", "/console/main.js"]) {
      const response = await fetch(origin + path, { headers: { accept: "text/html" } });
      for (const { key, value } of declared) assert.equal(response.headers.get(key), value);
    }
  });

  await t.test("an invalid key shows an error, and signing out ends the session", async (t) => {
    const page = await visitUrl(t, browser, `${origin}/#/tools`, { expectedErrorStatus: 403 });
    for (const key of ["not-a-key", AGENT_KEY]) {
      await submitForm(page, { "Your key": key }, "Sign in");
      await waitForText(page.getByRole("alert"), /key/);
    }
    await signIn(page);
    await getButton(page, "Sign out").click();
    await getButton(page, "Sign in").waitFor();
    assert.deepEqual(await page.context().cookies(), []);
  });

  await t.test("without a store, pages name DATABASE_URL", async (t) => {
    const page = await signIn(await visitUrl(t, browser, origin));
    for (const path of ["inbox", "activity", "spend", "evidence", "access"]) {
      await waitForText(await navigateTo(page, path), "DATABASE_URL");
    }
    await waitForText(await navigateTo(page, "tools"), "echo_ping");
  });

  await t.test("a misconfigured function names the missing variable", async (t) => {
    const misconfigured = await startVercel(
      t,
      `${CLI}-function`,
      await prepareDefaultConfig(t, {}),
    );
    const page = await visitUrl(t, browser, misconfigured.origin, { expectedErrorStatus: 503 });
    await waitForText(page.getByRole("alert"), "GATEWAY_SECRET");
  });

  await t.test("the demo tour completes", async (t) => {
    const demo = await startLocal(t, { cwd: await createTemporaryDirectory(t), env: {} });
    const page = await visitUrl(t, browser, demo);
    await getButton(page, "Sign in as the demo controller").click();
    for (const [step, outcome] of [
      ["Call echo_ping", "It ran as agt_payops"],
      ["Propose 80.00", "80.00 is reserved"],
      ["Countersign", "Countersigned."],
      ["Verify the ledger", "Whole:"],
    ] as const) {
      await getButton(page, step).click();
      await waitForText(page, outcome);
    }
  });
}
