// A gateway with one upstream, one agent and one user per role.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { prepareConfig, USER } from "../oauth/gateway.ts";
import { AGENT_KEY, PRINCIPAL_ID, startLocal } from "../support/gateway.ts";
import { startServer } from "../support/http.ts";
import { CLI } from "../support/paths.ts";
import { runCommand } from "../support/process.ts";

export const REFUND = "billing__refund";
/** Keys of the users that have one role each. `nobody` has no role. */
export const ROLE_KEYS = {
  admin: "console-admin-key",
  approver: "console-approver-key",
  auditor: "console-auditor-key",
  nobody: "console-nobody-key",
};

/** The response fields that the tests read. */
type RestResponse = Record<"id" | "lockId" | "state" | "notes", string>;
/** A string `body` is sent unchanged. */
type RestClient = (path: string, body?: object | string) => Promise<RestResponse>;

export interface TestEnvironment {
  origin: string;
  agent: RestClient;
  human: RestClient;
  /** Mutable upstream state, which a test can change after the tools are pinned. */
  upstream: { tools: string[]; failure?: string };
  /** Calls the refund tool and returns its `pending_human` result. */
  holdRefund(args: object | string): Promise<{ lockId: string; url: string }>;
}

export async function startTestEnvironment(
  t: TestContext,
  waitTimeoutMs = 0,
): Promise<TestEnvironment> {
  const upstream: TestEnvironment["upstream"] = { tools: ["refund", "invoice"] };
  const mcp = toNodeHandler(createMcpHandler(() => createBillingServer(upstream.tools)));
  const url = await startServer(t, (request, response) => {
    if (!upstream.failure) return mcp(request, response);
    const error = { code: -32603, message: upstream.failure };
    response.writeHead(500, { "content-type": "application/json" });
    return response.end(JSON.stringify({ jsonrpc: "2.0", id: null, error }));
  });
  const config = {
    mcpServers: { billing: { url } },
    principals: buildPrincipals(),
    rules: [
      { tools: [REFUND], when: "has(args.invoice)", policy: "refunds", mode: "required" },
      { tools: ["billing:invoice"], mode: "reviewed", record: ["args.amount"] },
    ],
    approvals: { waitTimeoutMs },
  };
  const keys = Object.entries(ROLE_KEYS).map(([role, key]) => [getKeyVariable(role), key]);
  const launch = await prepareConfig(t, config, Object.fromEntries(keys));
  await runCommand(CLI, ["lock"], launch);
  const origin = await startLocal(t, launch);

  const agent = createRestClient(origin, AGENT_KEY);
  async function holdRefund(args: object | string) {
    const params = `{"name":"${REFUND}","arguments":${serializeBody(args)}}`;
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
    const response = (await agent("mcp", body)) as RestResponse & {
      result: { content: [{ text: string }] };
    };
    const pending = JSON.parse(response.result.content[0].text);
    assert.equal(pending.status, "pending_human");
    return pending;
  }
  return { origin, agent, human: createRestClient(origin, USER.key), upstream, holdRefund };
}

export function createRestClient(origin: string, key: string): RestClient {
  return async (path, body) => {
    const response = await fetch(`${origin}/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
      body: body && serializeBody(body),
    });
    const text = await response.text();
    assert.ok(response.ok, `${response.status} ${text}`);
    return JSON.parse(text);
  };
}

function serializeBody(body: object | string): string {
  return typeof body === "string" ? body : JSON.stringify(body);
}

function getKeyVariable(role: string): string {
  return `${role.toUpperCase()}_KEY`;
}

function buildPrincipals(): object[] {
  const agent = {
    id: PRINCIPAL_ID,
    kind: "agent",
    keyEnv: "GATEWAY_AGENT_KEY",
    scopes: ["tools:echo", "tools:payments", "tools:evidence"],
    allow: ["billing:*"],
    list: ["core", "billing"],
    spend: { autoCapCents: 5000, totalCapCents: 100_000 },
  };
  const allRoles = ["admin", "approver", "auditor"];
  const user = { id: USER.id, kind: "human", keyEnv: "GATEWAY_HUMAN_KEY", roles: allRoles };
  const singleRoleUsers = Object.keys(ROLE_KEYS).map((name) => ({
    id: `usr_${name}`,
    kind: "human",
    keyEnv: getKeyVariable(name),
    roles: allRoles.filter((role) => role === name),
  }));
  return [user, agent, ...singleRoleUsers].map((principal) => ({
    ...principal,
    orgId: "org_acme",
  }));
}

/** Uses the low-level `Server`, which does not validate tool names. */
function createBillingServer(names: string[]): Server {
  const server = new Server({ name: "billing", version: "1.0.0" }, { capabilities: { tools: {} } });
  const tools = names.map((name) => ({ name, inputSchema: { type: "object" as const } }));
  server.setRequestHandler("tools/list", () => ({ tools }));
  server.setRequestHandler("tools/call", () => ({ content: [{ type: "text", text: "done" }] }));
  return server;
}
