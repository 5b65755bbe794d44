// OAuth in both directions, with the official clients, a real provider and a real browser.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import type { CallToolResult } from "@modelcontextprotocol/client";
import type { Browser } from "playwright-core";
import { checkAuthorizationServer } from "./conformance/authorization.ts";
import { type Authorize, connectAuthorizedClient, PINGS } from "./oauth/clients.ts";
import { connectUpstream, prepareConfig, reservePair, USER } from "./oauth/gateway.ts";
import { clickButton, grantConsent, signIn } from "./oauth/pages.ts";
import { signInAtProvider, startProvider } from "./oauth/provider.ts";
import { startProtectedUpstream } from "./oauth/upstream.ts";
import { launchBrowser, openPage } from "./support/browser.ts";
import { getHttpEndpoint, MODERN_SDK } from "./support/clients.ts";
import { PRINCIPAL_ID } from "./support/gateway.ts";
import { CLI } from "./support/paths.ts";
import { runCommand } from "./support/process.ts";
import { getGovernedMetadata, parseTextContent } from "./support/results.ts";

const PRESET = { client_id: "gateway", client_secret: "a secret: with+odd/characters%" };
const PRESET_CONFIG = { clientId: PRESET.client_id, clientSecretEnv: "CLIENT_SECRET" };
const PRESET_ENV = { CLIENT_SECRET: PRESET.client_secret };
const GROUPS = { engineers: PRINCIPAL_ID, staff: USER.id };
const WHOAMI = "upstream__whoami";

let browser: Browser;

test("OAuth", async (t) => {
  browser = await launchBrowser(t);
  await t.test("the gateway as its own authorization server", testAuthorizationServer);
  await t.test("a provider's tokens", testProviderTokens);
  await t.test("signing in through a provider", testProviderSignIn);
  await t.test("an upstream with a shared account", testSharedAccount);
  await t.test("an upstream with per-user accounts", testPerUserAccount);
  await t.test("an upstream with client credentials", testClientCredentials);
});

async function testAuthorizationServer(t: TestContext): Promise<void> {
  const pair = await reservePair(t);
  await pair.start(await prepareConfig(t, { publicUrl: pair.origin }));

  for (const [name, ping] of Object.entries(PINGS)) {
    await t.test(`${name} authorizes and calls a tool, given only the URL`, async (t) => {
      const { id, onBehalfOf } = getCaller(
        await ping(t, new URL("/mcp", pair.origin), authorizeWithKey(t)),
      );
      assert.deepEqual([id, onBehalfOf], [PRINCIPAL_ID, USER.id]);
    });
  }

  await t.test("passes the conformance suite", (t) =>
    checkAuthorizationServer(t, pair.origin, authorizeWithKey(t)),
  );
}

async function testProviderTokens(t: TestContext): Promise<void> {
  const pair = await reservePair(t);
  const { issuer } = await startProvider(t);
  const url = new URL("/mcp", pair.origin);
  const jwt = { issuer, audience: url.href, groups: GROUPS };
  await pair.start(await prepareConfig(t, { publicUrl: pair.origin, jwt }));
  const ping = PINGS["client 2 in 2026-07-28"];

  await t.test("act as the principal of their group", async (t) => {
    const { id, subject } = getCaller(await ping(t, url, authorizeAtProvider(t, "erin")));
    assert.deepEqual([id, subject], [PRINCIPAL_ID, "erin"]);
  });

  await t.test("are rejected if no group is mapped", async (t) => {
    await assert.rejects(ping(t, url, authorizeAtProvider(t, "visitor")), {
      name: "UnauthorizedError",
    });
  });
}

async function testProviderSignIn(t: TestContext): Promise<void> {
  const pair = await reservePair(t);
  const url = new URL("/mcp", pair.origin);
  const redirect_uris = [`${pair.origin}/oauth/callback`];
  const { issuer } = await startProvider(t, [{ ...PRESET, redirect_uris }]);
  const signIn = { ...PRESET_CONFIG, scopes: ["groups"] };
  const jwt = { issuer, audience: url.href, groups: GROUPS, signIn };
  await pair.start(await prepareConfig(t, { publicUrl: pair.origin, jwt }, PRESET_ENV));

  const result = await PINGS["client 2 in 2026-07-28"](t, url, async (url) => {
    const page = await openPage(t, browser);
    await page.goto(url);
    await page.getByRole("link", { name: "Sign in with your company" }).click();
    await signInAtProvider(page, "erin");
    await grantConsent(page);
  });
  const { id, onBehalfOf } = getCaller(result);
  assert.deepEqual([id, onBehalfOf], [PRINCIPAL_ID, "erin"]);
}

async function testSharedAccount(t: TestContext): Promise<void> {
  const { pair, provider, upstream, launch } = await prepareOAuthUpstream(t, { mode: "shared" });
  await assert.rejects(runCommand(CLI, ["lock"], launch), {
    stderr: /governed-mcp connect upstream/,
  });
  await connectUpstream(t, launch, authorizeAtProvider(t, "team"));
  await runCommand(CLI, ["lock"], launch);
  await pair.start(launch);
  const client = await MODERN_SDK.connect(t, getHttpEndpoint(pair.origin));
  assertAccount(await client.call(WHOAMI), "team");

  let refreshCount = 0;
  provider.on("grant.success", () => refreshCount++);
  // The second round needs the refresh token that the first one was given.
  for (const round of [1, 2]) {
    upstream.revoke();
    const results = await Promise.all(Array.from({ length: 6 }, () => client.call(WHOAMI)));
    for (const result of results) assertAccount(result, "team");
    assert.equal(refreshCount, round);
  }
}

async function testPerUserAccount(t: TestContext): Promise<void> {
  const { pair, launch } = await prepareOAuthUpstream(t, { mode: "perUser" });
  await connectUpstream(t, launch, authorizeAtProvider(t, "operator"));
  await runCommand(CLI, ["lock"], launch);
  await pair.start(launch);
  const client = await connectAuthorizedClient(
    t,
    new URL("/mcp", pair.origin),
    authorizeWithKey(t),
  );

  const { status, url } = parseTextContent(await client.callTool({ name: WHOAMI }));
  assert.equal(status, "denied");
  const page = await openPage(t, browser);
  await signIn(page, String(url));
  await clickButton(page, "Continue");
  await signInAtProvider(page, "dana");
  await page.getByRole("heading", { name: "Connected" }).waitFor();
  assertAccount(await client.callTool({ name: WHOAMI }), "dana");
}

async function testClientCredentials(t: TestContext): Promise<void> {
  const { pair, launch } = await prepareOAuthUpstream(t, {
    mode: "clientCredentials",
    ...PRESET_CONFIG,
  });
  await runCommand(CLI, ["lock"], launch);
  await pair.start(launch);
  const client = await MODERN_SDK.connect(t, getHttpEndpoint(pair.origin));
  assertAccount(await client.call(WHOAMI), PRESET.client_id);
}

async function prepareOAuthUpstream(t: TestContext, oauth: object) {
  const machineClient = { ...PRESET, grant_types: ["client_credentials"], response_types: [] };
  const pair = await reservePair(t);
  const provider = await startProvider(t, [machineClient]);
  const upstream = await startProtectedUpstream(t, provider.issuer);
  const config = { publicUrl: pair.origin, mcpServers: { upstream: { url: upstream.url, oauth } } };
  return { pair, provider, upstream, launch: await prepareConfig(t, config, PRESET_ENV) };
}

function authorizeWithKey(t: TestContext): Authorize {
  return async (url) => {
    const page = await openPage(t, browser);
    await signIn(page, url);
    await grantConsent(page);
  };
}

function authorizeAtProvider(t: TestContext, name: string): Authorize {
  return async (url) => {
    const page = await openPage(t, browser);
    await page.goto(url);
    await signInAtProvider(page, name);
  };
}

function getCaller(result: CallToolResult) {
  assert.ok(!result.isError, JSON.stringify(result));
  return getGovernedMetadata(result).principal;
}

function assertAccount({ content }: CallToolResult, text: string): void {
  assert.deepEqual(content, [{ type: "text", text }]);
}
