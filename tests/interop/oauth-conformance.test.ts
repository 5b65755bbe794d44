// The gateway as an OAuth client, under the official conformance suite. The scenarios for an
// authorization server need a browser, so they are in oauth.test.ts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { checkClient, listScenarios } from "./conformance/authorization.ts";
import {
  CLIENT_SCENARIOS,
  EXCLUDED_SCENARIOS,
  SERVER_SCENARIOS,
} from "./conformance/authorization-scenarios.ts";

test("every authorization scenario is run, or excluded with a reason", async () => {
  const known = [...CLIENT_SCENARIOS, ...SERVER_SCENARIOS, ...Object.keys(EXCLUDED_SCENARIOS)];
  assert.deepEqual((await listScenarios()).sort(), known.sort());
});

test("the gateway as a client", { concurrency: 3 }, async (t) => {
  await Promise.all(CLIENT_SCENARIOS.map((name) => t.test(name, (t) => checkClient(t, name))));
});
