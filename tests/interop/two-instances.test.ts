// Two instances that share only their settings serve one client in round-robin order.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { getHttpEndpoint, SDKS } from "./support/clients.ts";
import { prepareUpstreamConfig, startLocal } from "./support/gateway.ts";
import { startProxy } from "./support/http.ts";
import type { LaunchOptions } from "./support/process.ts";
import { getGovernedMetadata, getToolNames, parseTextContent } from "./support/results.ts";
import { startEverything } from "./support/upstreams.ts";

const ECHO = "everything__echo";

for (const sdk of SDKS) {
  test(`${sdk.name} gets consistent results from two instances`, async (t) => {
    const launch = await prepareUpstreamConfig(t, await startEverything(t), ["core"]);
    const client = await sdk.connect(t, getHttpEndpoint(await startPair(t, launch)));
    assert.equal(client.negotiated, sdk.revision);

    await t.test("both return the same default list", async () => {
      const [first, second] = [await client.list(), await client.list()];
      assert.deepEqual(first.tools, second.tools);
      assert.ok(!getToolNames(first).includes(ECHO));
    });

    await t.test("both honour the session that either issued", async () => {
      // Three requests a round, so that the issuer changes.
      for (const issuer of ["one", "the other"]) {
        const { sessionId } = parseTextContent(
          await client.call("context_need", { tools: [ECHO] }),
        );
        for (const list of [await client.list({ sessionId }), await client.list({ sessionId })]) {
          assert.ok(getToolNames(list).includes(ECHO), `a session from ${issuer} was ignored`);
        }
      }
    });

    await t.test("both relay calls, each on a separate ledger chain", async () => {
      const chains = [];
      for (const message of ["one", "two", "three"]) {
        const result = await client.call(ECHO, { message });
        assert.deepEqual(result.content, [{ type: "text", text: `Echo: ${message}` }]);
        chains.push(getGovernedMetadata(result).receipt?.chain);
      }
      assert.notEqual(chains[0], chains[1]);
      assert.equal(chains[0], chains[2]);
    });
  });
}

/** Starts two instances behind a round-robin proxy, and returns the proxy's origin. */
async function startPair(t: TestContext, launch: LaunchOptions): Promise<string> {
  let [current, next] = await Promise.all([startLocal(t, launch), startLocal(t, launch)]);
  return startProxy(t, ({ method }) => {
    // A 2025 client also sends a GET at an unpredictable time, which must not advance the rotation.
    if (method === "POST") [current, next] = [next, current];
    return { origin: current };
  });
}
