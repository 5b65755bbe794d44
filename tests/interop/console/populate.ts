// Writes one string to every field that an agent, a client or an upstream controls.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { Page } from "playwright-core";
import { createAuthProvider } from "../oauth/clients.ts";
import { grantConsent } from "../oauth/pages.ts";
import { CLIENT_INFO } from "../support/clients.ts";
import { PRINCIPAL_ID } from "../support/gateway.ts";
import type { TestEnvironment } from "./environment.ts";

/** Returns the paths of the pages that display `text`. `page` must be signed in. */
export async function populateGateway(
  t: TestContext,
  environment: TestEnvironment,
  page: Page,
  text: string,
) {
  const { agent, human, holdRefund, upstream } = environment;
  const { lockId } = await holdRefund({ invoice: text, [text]: [text] });
  await agent("mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: text } });

  await human("v1/mandates", { agent: PRINCIPAL_ID, remainingCents: 50_000 });
  const merchant = { url: `https://example.com/${text}`, name: text };
  for (const total of ["80.00", "1.00", "900.00"]) {
    await agent("v1/proposals", { merchant, total, rationale: text });
  }

  const createClaim = async (): Promise<string> => {
    const { id } = await agent("v1/claims", { title: text, narrative: text });
    await agent(`v1/claims/${id}/documents`, { name: text, content: text });
    await agent(`v1/claims/${id}/tokens`, { model: text, tokens: 1000, amountCents: 3 });
    const lease = { amount: 1000, periods: 2, annualIbr: 0.05, description: text, leaseId: text };
    await agent("v1/engines/lease", { claimId: id, ...lease });
    return id;
  };
  const openClaimId = await createClaim();
  const sealedClaimId = await createClaim();
  await human(`v1/claims/${sealedClaimId}/lock`, { notes: text });

  await human("v1/identities", { id: "agt_new", scopes: ["tools:echo"] });
  await human("v1/credentials", { name: "token", secret: "a secret" });
  await human("v1/suspensions", { subject: text, reason: text });
  await createGrant(t, environment, page, text);
  upstream.tools.push(text);

  const detailPaths = [`inbox/${lockId}`, `evidence/${openClaimId}`, `evidence/${sealedClaimId}`];
  const paths = ["inbox", "activity", "tools", "spend", "evidence", "access", ...detailPaths];
  return { paths, report: `${environment.origin}/v1/evidence/${sealedClaimId}?format=html` };
}

async function createGrant(
  t: TestContext,
  { origin }: TestEnvironment,
  page: Page,
  name: string,
): Promise<void> {
  const { authProvider, callback } = await createAuthProvider(t, async (url) => {
    await page.goto(url);
    await grantConsent(page);
    await page.waitForURL(/\/callback/);
  });
  authProvider.clientMetadata.client_name = name;
  const transport = new StreamableHTTPClientTransport(new URL("/mcp", origin), { authProvider });
  await assert.rejects(new Client(CLIENT_INFO).connect(transport));
  await transport.finishAuth(await callback);
  await page.goto(origin);
}
