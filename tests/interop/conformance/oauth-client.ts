// The client under test: it runs `connect` and `lock`, then calls a tool through the gateway.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { CallToolResult } from "@modelcontextprotocol/client";
import { connectUpstream, prepareConfig } from "../oauth/gateway.ts";
import { AGENT_HEADERS, startLocal } from "../support/gateway.ts";
import { CLI } from "../support/paths.ts";
import { runCommand } from "../support/process.ts";

const url = process.argv.at(-1);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const { client_id, client_secret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");

test("connect, lock and call", async (t) => {
  const mode = scenario === "auth/client-credentials-basic" ? "clientCredentials" : "shared";
  const oauth = { mode, clientId: client_id, clientSecretEnv: client_secret && "CLIENT_SECRET" };
  const config = { mcpServers: { upstream: { url, oauth } } };
  const launch = await prepareConfig(t, config, { CLIENT_SECRET: client_secret });

  async function connectAndLock(): Promise<void> {
    // The suite's authorization servers redirect immediately, with no user interaction.
    if (mode === "shared") await connectUpstream(t, launch, fetch);
    await runCommand(CLI, ["lock"], launch);
  }

  if (scenario === "auth/authorization-server-migration") await assert.rejects(connectAndLock());
  await connectAndLock();

  const response = await fetch(`${await startLocal(t, launch)}/mcp`, {
    method: "POST",
    headers: { ...AGENT_HEADERS, "content-type": "application/json", accept: "application/json" },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "upstream__test-tool" },
    }),
  });
  const body = (await response.json()) as { result?: CallToolResult };
  assert.ok(body.result && !body.result.isError, JSON.stringify(body));
});
