// The official x402 client pays for a proposal, through a facilitator on loopback.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { type TestContext, test } from "node:test";
import { x402Client, x402HTTPClient } from "@x402/core/client";
import { validatePaymentRequired } from "@x402/core/schemas";
import type { SchemeNetworkClient } from "@x402/core/types";
import { AGENT_HEADERS, PRINCIPAL_ID, SECRETS, startLocal } from "./support/gateway.ts";
import { startServer } from "./support/http.ts";
import { createTemporaryDirectory } from "./support/paths.ts";

const HUMAN_KEY = "interop-human-key-0123456789abcdef";
const NETWORK = "eip155:84532";
const USDC = "0x036CbD53842c5426634e7929541eC2318f3dCF7e";
const PAY_TO = `0x${"11".repeat(20)}`;
const PAYER = `0x${"22".repeat(20)}`;
const TRANSACTION = `0x${"33".repeat(32)}`;

/** Signs nothing: only a facilitator checks signatures. */
const wallet: SchemeNetworkClient = {
  scheme: "exact",
  async createPaymentPayload(x402Version, { payTo, amount, maxTimeoutSeconds }) {
    const authorization = {
      from: PAYER,
      to: payTo,
      value: amount,
      validAfter: "0",
      validBefore: String(Math.floor(Date.now() / 1000) + maxTimeoutSeconds),
      nonce: `0x${"44".repeat(32)}`,
    };
    return { x402Version, payload: { signature: `0x${"55".repeat(65)}`, authorization } };
  },
};

test("the official x402 client reads the challenge, pays it and reads the receipt", async (t) => {
  const facilitator = await startFacilitator(t);
  const origin = await startGateway(t, facilitator.url);
  const post = (path: string, body: object, headers: object = {}): Promise<Response> =>
    fetch(origin + path, {
      method: "POST",
      headers: { "content-type": "application/json", ...AGENT_HEADERS, ...headers },
      body: JSON.stringify(body),
    });
  const adminHeaders = { authorization: `Bearer ${HUMAN_KEY}` };
  await readBody(
    await post("/v1/mandates", { agent: PRINCIPAL_ID, remainingCents: 5000 }, adminHeaders),
  );
  const terms = { merchant: { url: "https://shop.example" }, total: "12.34" };
  const { id } = await readBody(await post("/v1/proposals", terms));
  const settlement = { proposalId: id, rail: "x402" };
  const client = new x402HTTPClient(
    x402Client.fromConfig({
      schemes: [{ network: NETWORK, client: wallet }],
      spendControls: false,
    }),
  );

  const unpaid = await post("/v1/settle", settlement);
  const challenge = client.getPaymentRequiredResponse((name) => unpaid.headers.get(name));
  assert.deepEqual(await readBody(unpaid, 402), challenge);
  assert.equal(validatePaymentRequired(challenge).x402Version, 2);
  // The official parser accepts any string as an amount or an address.
  const [offer, ...others] = challenge.accepts;
  assert.partialDeepStrictEqual(offer, {
    amount: "12340000",
    payTo: PAY_TO,
    asset: USDC,
    extra: { name: "USDC", version: "2" },
  });
  assert.deepEqual([others, facilitator.requests], [[], []]);

  const payment = await client.createPaymentPayload(challenge);
  const paid = await post("/v1/settle", settlement, client.encodePaymentSignatureHeader(payment));
  assert.partialDeepStrictEqual(await readBody(paid), {
    state: "settled",
    settled: { rail: "x402", reference: TRANSACTION },
  });
  assert.deepEqual(
    client.getPaymentSettleResponse((name) => paid.headers.get(name)),
    { success: true, transaction: TRANSACTION, network: NETWORK, payer: PAYER },
  );
  // Through JSON, which drops the client's undefined members.
  const paymentPayload: unknown = JSON.parse(JSON.stringify(payment));
  const sent = { x402Version: 2, paymentPayload, paymentRequirements: offer };
  assert.deepEqual(facilitator.requests, [
    ["/verify", sent],
    ["/settle", sent],
  ]);
});

async function readBody(response: Response, status = 200): Promise<Record<string, unknown>> {
  const text = await response.text();
  assert.equal(response.status, status, text);
  return JSON.parse(text);
}

/** Starts a facilitator that accepts every payment and records the requests. */
async function startFacilitator(t: TestContext): Promise<{ url: string; requests: unknown[] }> {
  const requests: unknown[] = [];
  const url = await startServer(t, async (incoming, outgoing) => {
    requests.push([incoming.url, await json(incoming)]);
    const response =
      incoming.url === "/verify"
        ? { isValid: true, payer: PAYER }
        : { success: true, transaction: TRANSACTION, network: NETWORK, payer: PAYER };
    outgoing.setHeader("content-type", "application/json").end(JSON.stringify(response));
  });
  return { url, requests };
}

async function startGateway(t: TestContext, facilitatorUrl: string): Promise<string> {
  const orgId = "org_acme";
  const config = {
    rails: { x402: { payTo: PAY_TO, network: NETWORK, facilitatorUrl } },
    principals: [
      {
        id: PRINCIPAL_ID,
        kind: "agent",
        orgId,
        keyEnv: "GATEWAY_AGENT_KEY",
        scopes: ["tools:payments"],
        spend: { autoCapCents: 5000, totalCapCents: 5000 },
      },
      { id: "human.admin", kind: "human", orgId, keyEnv: "GATEWAY_HUMAN_KEY", roles: ["admin"] },
    ],
  };
  const cwd = await createTemporaryDirectory(t);
  await writeFile(join(cwd, "gateway.json"), JSON.stringify(config));
  return startLocal(t, { cwd, env: { ...SECRETS, GATEWAY_HUMAN_KEY: HUMAN_KEY } });
}
