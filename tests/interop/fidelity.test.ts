// Real servers return the same responses through the gateway as they do directly.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { createRequestStep, type ServerConfig, type ServerFixture } from "./fidelity/fixture.ts";
import {
  prepareEverything,
  prepareEverythingOverSse,
  prepareFilesystem,
  prepareMemory,
} from "./fidelity/node-servers.ts";
import { prepareFastMcp, prepareGit, prepareTime } from "./fidelity/python-servers.ts";
import { checkOutcome, type Exchange, recordTranscript } from "./fidelity/transcript.ts";
import { type Endpoint, getHttpEndpoint, NEGOTIATIONS, openClient } from "./support/clients.ts";
import { prepareLockedConfig, startLocal, VERBATIM } from "./support/gateway.ts";

const FIXTURES = {
  "server-everything over stdio": prepareEverything,
  "server-everything over HTTP+SSE": prepareEverythingOverSse,
  "server-filesystem": prepareFilesystem,
  "server-memory": prepareMemory,
  "mcp-server-git": prepareGit,
  "mcp-server-time": prepareTime,
  "a FastMCP server": prepareFastMcp,
};

for (const [title, prepare] of Object.entries(FIXTURES)) {
  test(title, async (t) => {
    const prepared = await prepare(t);
    const fixture = { ...prepared, steps: [createRequestStep("tools/list"), ...prepared.steps] };
    const real = { ...fixture.server, ...VERBATIM };
    const launch = await prepareLockedConfig(t, { real }, { allow: ["real:*"], list: ["real"] });
    const gateway = getHttpEndpoint(await startLocal(t, launch));

    for (const { mode, revision } of NEGOTIATIONS) {
      await t.test(`in ${revision}`, async (t) => {
        const direct = await openClient(t, getEndpoint(fixture.server), mode);
        const proxied = await openClient(t, gateway, mode);
        assert.equal(proxied.getNegotiatedProtocolVersion(), revision);

        const expected = await recordTranscript(direct, fixture);
        await compareTranscripts(
          t,
          fixture,
          await recordTranscript(proxied, fixture, "real__"),
          expected,
        );
      });
    }
  });
}

async function compareTranscripts(
  t: TestContext,
  { steps }: ServerFixture,
  actual: Exchange[],
  expected: Exchange[],
): Promise<void> {
  for (const [index, step] of steps.entries()) {
    await t.test(`${step.method} ${step.params.name ?? step.params.uri ?? ""}`.trim(), () => {
      assert.deepEqual(actual[index], expected[index]);
      checkOutcome(step, expected[index] as Exchange);
    });
  }
}

function getEndpoint(server: ServerConfig): Endpoint {
  if ("command" in server) return { ...server, stderr: "ignore" };
  return { ...server, url: new URL(server.url) };
}
