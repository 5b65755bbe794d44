// Assertions for an SDK client that calls an upstream through the gateway.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import type { Tool } from "@modelcontextprotocol/client";
import { type Connection, type Endpoint, MODERN_SDK, SDKS } from "./clients.ts";
import { PRINCIPAL_ID } from "./gateway.ts";
import { getGovernedMetadata, getPayload, parseTextContent } from "./results.ts";
import { getPrefixedName, type Upstream } from "./upstreams.ts";

/** Runs each SDK client against `gateway` and compares its results with direct upstream calls. */
export async function checkRelay(
  t: TestContext,
  upstream: Upstream,
  gateway: Endpoint,
): Promise<void> {
  const direct = await MODERN_SDK.connect(t, { url: new URL(upstream.url) });
  assert.equal(direct.negotiated, upstream.revision);

  for (const sdk of SDKS) {
    await t.test(sdk.name, async (t) => {
      const client = await sdk.connect(t, gateway);
      assert.equal(client.negotiated, sdk.revision);

      await t.test("lists the upstream's tools", () => checkList(client, direct, upstream));
      await t.test("gets the upstream's results", () => checkCalls(client, direct, upstream));
      await t.test("gets invalid_arguments for invalid input", () =>
        checkInvalidArguments(client, upstream),
      );
    });
  }
}

async function checkList(
  client: Connection,
  direct: Connection,
  upstream: Upstream,
): Promise<void> {
  const listed = await client.list();
  assert.equal(getGovernedMetadata(listed).principal.id, PRINCIPAL_ID);

  const { tools } = await direct.list();
  assert.notEqual(tools.length, 0);
  for (const tool of tools) {
    const relayed = listed.tools.find(({ name }) => name === getPrefixedName(upstream, tool.name));
    assert.ok(relayed, `${tool.name} is not listed`);
    assert.deepEqual(getDefinition(relayed), getDefinition(tool));
  }
}

async function checkCalls(
  client: Connection,
  direct: Connection,
  upstream: Upstream,
): Promise<void> {
  for (const [tool, args] of upstream.validCalls) {
    const relayed = await client.call(getPrefixedName(upstream, tool), args);
    assert.deepEqual(getPayload(relayed), getPayload(await direct.call(tool, args)));
    assert.equal(getGovernedMetadata(relayed).principal.id, PRINCIPAL_ID);
  }
}

async function checkInvalidArguments(client: Connection, upstream: Upstream): Promise<void> {
  const [tool, args] = upstream.invalidCall;
  const result = await client.call(getPrefixedName(upstream, tool), args);
  assert.equal(result.isError, true);
  assert.equal(parseTextContent(result).status, "invalid_arguments");
}

/** Returns the tool fields that have the same meaning in every revision. */
function getDefinition({
  title,
  description,
  inputSchema,
  outputSchema,
  annotations,
}: Tool): object {
  return { title, description, inputSchema, outputSchema, annotations };
}
