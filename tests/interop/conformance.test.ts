// The official conformance suite, against our upstream alone and then through the gateway.
import { type TestContext, test } from "node:test";
import { checkConformance, type Expectation } from "./conformance/suite.ts";
import { startUpstream } from "./conformance/upstream.ts";
import { AGENT_HEADERS, prepareLockedConfig, startLocal, VERBATIM } from "./support/gateway.ts";
import { startProxy } from "./support/http.ts";

const MODERN = { revision: "2026-07-28", passCount: 37, baseline: "no-failures.yml" };
const LEGACY = { revision: "2025-11-25", passCount: 30, baseline: "no-failures.yml" };
const SESSIONLESS: Expectation = { ...LEGACY, passCount: 24, baseline: "sessionless-failures.yml" };

for (const expected of [MODERN, LEGACY]) {
  test(`the upstream alone in ${expected.revision}`, async (t) => {
    await checkConformance(t, await startUpstream(t), expected);
  });
}

for (const expected of [MODERN, SESSIONLESS]) {
  test(`the gateway in ${expected.revision}`, async (t) => {
    await checkConformance(t, await startGateway(t), expected);
  });
}

async function startGateway(t: TestContext): Promise<string> {
  const fixture = { ...VERBATIM, url: await startUpstream(t), prefix: "" };
  const launch = await prepareLockedConfig(t, { fixture }, { allow: ["*"], list: ["fixture"] });
  const origin = await startLocal(t, launch);
  // The suite has no way to send a key.
  return `${await startProxy(t, () => ({ origin, headers: AGENT_HEADERS }))}/mcp`;
}
