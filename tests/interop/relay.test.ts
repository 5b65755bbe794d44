// The official clients use real servers through the CLI's two hosts, in every pairing of revisions.
import assert from "node:assert/strict";
import { test } from "node:test";
import { getHttpEndpoint, getStdioEndpoint, MODERN_SDK } from "./support/clients.ts";
import { AGENT_KEY, PRINCIPAL_ID, prepareUpstreamConfig, startLocal } from "./support/gateway.ts";
import { checkRelay } from "./support/relay.ts";
import { getGovernedMetadata } from "./support/results.ts";
import { startEverything, startModern } from "./support/upstreams.ts";

const UPSTREAMS = { "server-everything": startEverything, "a 2026-07-28 server": startModern };

for (const [title, startUpstream] of Object.entries(UPSTREAMS)) {
  test(`${title} over HTTP`, async (t) => {
    const upstream = await startUpstream(t);
    const origin = await startLocal(t, await prepareUpstreamConfig(t, upstream));
    await checkRelay(t, upstream, getHttpEndpoint(origin));
  });

  test(`${title} over stdio`, async (t) => {
    const upstream = await startUpstream(t);
    await checkRelay(t, upstream, getStdioEndpoint(await prepareUpstreamConfig(t, upstream)));
  });
}

test("an upstream receives the principal, never the key", async (t) => {
  const origin = await startLocal(t, await prepareUpstreamConfig(t, await startModern(t)));
  const client = await MODERN_SDK.connect(t, getHttpEndpoint(origin));

  const { structuredContent } = await client.call("modern__whoami");

  const received = structuredContent as { _meta: Record<string, unknown>; headers: object };
  assert.equal(getGovernedMetadata(received).principal.id, PRINCIPAL_ID);
  assert.ok("mcp-method" in received.headers, "the upstream reported no headers");
  assert.ok(!("authorization" in received.headers));
  assert.ok(!JSON.stringify(received).includes(AGENT_KEY));
});
