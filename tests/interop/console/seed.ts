// Starts a gateway and seeds it with sample data through its HTTP API.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, fromJsonSchema, McpServer } from "@modelcontextprotocol/server";
import { SECRETS, startLocal } from "../support/gateway.ts";
import { startServer } from "../support/http.ts";
import { CLI, createTemporaryDirectory, getPackageEntryPoint } from "../support/paths.ts";
import { runCommand } from "../support/process.ts";

const KEYS = {
  CONTROLLER_KEY: "seed-controller-key",
  SUPPORT_KEY: "seed-support-key",
  PAYOPS_KEY: "seed-payops-key",
  STRIPE_KEY: "seed-stripe-key",
};

export interface SeededGateway {
  origin: string;
  humanKey: string;
  lockId: string;
  claimId: string;
}

export async function startSeededGateway(t: TestContext): Promise<SeededGateway> {
  const cwd = await createTemporaryDirectory(t);
  const files = await createTemporaryDirectory(t);
  const launch = { cwd, env: { ...SECRETS, ...KEYS } };
  const stripe = await startServer(t, (_, response) => response.end("{}"));
  const billing = await startServer(t, toNodeHandler(createMcpHandler(createBillingServer)));
  await writeFile(join(cwd, "gateway.json"), JSON.stringify(buildConfig(files, billing, stripe)));
  await runCommand(CLI, ["lock"], launch);
  const origin = await startLocal(t, launch);

  const createRestClient =
    (key: string) =>
    async (path: string, body: object): Promise<{ id: string }> => {
      const headers = { authorization: `Bearer ${key}` };
      const response = await fetch(`${origin}/${path}`, {
        method: "POST",
        headers,
        body: JSON.stringify(body),
      });
      const text = await response.text();
      assert.equal(response.status, 200, text);
      return JSON.parse(text);
    };
  const human = createRestClient(KEYS.CONTROLLER_KEY);
  const support = createRestClient(KEYS.SUPPORT_KEY);
  const payops = createRestClient(KEYS.PAYOPS_KEY);
  const callTool = (name: string, args: object): Promise<unknown> =>
    support("mcp", {
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name, arguments: args },
    });

  for (let index = 0; index < 40; index += 1) {
    await callTool(index % 8 ? "billing__get_invoice" : "files__write_file", {
      invoice: `INV-${2040 + index}`,
    });
  }
  await callTool("billing__create_refund", {
    invoice: "INV-2041",
    amount: 35,
    reason: "Late delivery",
  });
  await callTool("billing__create_refund", {
    invoice: "INV-2077",
    amount: 1240.5,
    reason: "Charged twice for the annual plan",
  });
  const inbox = await fetch(`${origin}/v1/locks`, {
    headers: { authorization: `Bearer ${KEYS.CONTROLLER_KEY}` },
  });
  const [{ lockId }] = ((await inbox.json()) as { locks: [{ lockId: string }] }).locks;

  for (const [merchantUrl, remainingCents] of [
    ["stripe.com", 20_000],
    ["openai.com", 150_000],
  ]) {
    await human("v1/mandates", { agent: "agt_payops", merchantUrl, remainingCents });
  }
  const propose = (url: string, total: string, rationale: string): Promise<{ id: string }> =>
    payops("v1/proposals", { merchant: { url }, total, rationale });
  for (const [url, total] of [
    ["https://stripe.com", "42.00"],
    ["https://api.openai.com", "48.75"],
  ] as const) {
    await payops("v1/settle", { proposalId: (await propose(url, total, "Usage")).id });
  }
  await propose("https://example.com", "19.00", "A report");
  await propose("https://api.openai.com", "480.00", "Batch credits for the quarter's close");

  const claim = await payops("v1/claims", {
    title: "Head office lease",
    narrative: "Five years, paid monthly in advance. Renewal is not reasonably certain.",
  });
  await payops(`v1/claims/${claim.id}/documents`, {
    name: "lease.txt",
    content: "60 months at 8,500",
  });
  await payops("v1/engines/lease", {
    claimId: claim.id,
    amount: 8500,
    periods: 60,
    annualIbr: 0.062,
    paymentTiming: "advance",
  });

  await human("v1/identities", { id: "agt_ci", scopes: ["tools:echo"] });
  await human("v1/credentials", { name: "billing_token", secret: "seed-billing-token" });
  await human("v1/suspensions", { tool: "memory__delete_entities", reason: "Under review" });
  return { origin, humanKey: KEYS.CONTROLLER_KEY, lockId, claimId: claim.id };
}

function buildConfig(directory: string, billing: string, stripe: string): object {
  const buildCommand = (name: string, ...args: string[]): object => ({
    command: process.execPath,
    args: [getPackageEntryPoint(name), ...args],
  });
  const agent = { kind: "agent", orgId: "org_acme" };
  return {
    mcpServers: {
      billing: { url: billing },
      files: buildCommand("server-filesystem", directory),
      memory: buildCommand("server-memory"),
    },
    principals: [
      {
        ...agent,
        id: "agt_support",
        keyEnv: "SUPPORT_KEY",
        allow: ["billing:*", "files:@readOnly", "memory:*"],
      },
      {
        ...agent,
        id: "agt_payops",
        keyEnv: "PAYOPS_KEY",
        scopes: ["tools:payments", "tools:evidence"],
        spend: { autoCapCents: 5000, totalCapCents: 200_000, stripeCustomer: "cus_seed" },
      },
      {
        id: "human.controller",
        kind: "human",
        orgId: "org_acme",
        displayName: "Controller",
        keyEnv: "CONTROLLER_KEY",
        roles: ["admin", "approver", "auditor"],
      },
    ],
    rules: [
      {
        tools: ["billing:create_refund"],
        when: "args.amount > 100",
        policy: "payments.refund",
        mode: "required",
      },
    ],
    approvals: { waitTimeoutMs: 0 },
    rails: { stripe: { eventName: "agent_spend", keyEnv: "STRIPE_KEY", url: stripe } },
  };
}

function createBillingServer(): McpServer {
  const server = new McpServer({ name: "billing", version: "1.0.0" });
  const inputSchema = fromJsonSchema({
    type: "object",
    properties: { invoice: { type: "string" }, amount: { type: "number" } },
  });
  for (const [name, readOnlyHint] of [
    ["get_invoice", true],
    ["create_refund", false],
  ] as const) {
    server.registerTool(name, { inputSchema, annotations: { readOnlyHint } }, () => ({
      content: [],
    }));
  }
  return server;
}
