// The official Python client uses a real server through the gateway, with and without the bridge.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import type { CallToolResult, ListToolsResult } from "@modelcontextprotocol/client";
import { MODERN_SDK, NEGOTIATIONS } from "./support/clients.ts";
import { AGENT_KEY, PRINCIPAL_ID, prepareUpstreamConfig, startLocal } from "./support/gateway.ts";
import { CLI, createTemporaryDirectory, getPythonScriptPath, PYTHON } from "./support/paths.ts";
import { runCommand } from "./support/process.ts";
import {
  getGovernedMetadata,
  getPayload,
  getToolNames,
  parseTextContent,
} from "./support/results.ts";
import { getPrefixedName, startEverything } from "./support/upstreams.ts";

/** The JSON output of `python/client.py`. */
interface ClientOutput {
  revision: string;
  list: ListToolsResult;
  results: CallToolResult[];
}

const ROUTES = { "over HTTP": [], "through the stdio bridge": ["--bridge", CLI] };

test("the Python client", async (t) => {
  const upstream = await startEverything(t);
  const url = `${await startLocal(t, await prepareUpstreamConfig(t, upstream))}/mcp`;
  const calls = [upstream.invalidCall, ...upstream.validCalls].map(([tool, args]) => [
    getPrefixedName(upstream, tool),
    args,
  ]);

  const direct = await MODERN_SDK.connect(t, { url: new URL(upstream.url) });
  const tools = getToolNames(await direct.list()).map((tool) => getPrefixedName(upstream, tool));
  const expected = await Promise.all(upstream.validCalls.map((call) => direct.call(...call)));

  for (const [route, options] of Object.entries(ROUTES)) {
    for (const { mode, revision } of NEGOTIATIONS) {
      await t.test(`${route} in ${revision}`, async (t) => {
        const output = await runClient(t, [url, JSON.stringify(calls), "--mode", mode, ...options]);
        assert.equal(output.revision, revision);

        const listed = getToolNames(output.list);
        for (const tool of [...tools, "echo_ping"]) assert.ok(listed.includes(tool), tool);

        const [errorResult, ...results] = output.results;
        assert.ok(errorResult?.isError);
        assert.equal(parseTextContent(errorResult).status, "invalid_arguments");
        assert.deepEqual(results.map(getPayload), expected.map(getPayload));
        for (const result of results)
          assert.equal(getGovernedMetadata(result).principal.id, PRINCIPAL_ID);
      });
    }
  }
});

/** With an empty directory and only the key set, the bridge has no local config to apply. */
async function runClient(t: TestContext, args: string[]): Promise<ClientOutput> {
  const launch = { cwd: await createTemporaryDirectory(t), env: { GATEWAY_AGENT_KEY: AGENT_KEY } };
  return JSON.parse(await runCommand(PYTHON, [getPythonScriptPath("client"), ...args], launch));
}
