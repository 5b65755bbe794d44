// The function as AWS Lambda runs it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { getHttpEndpoint } from "./support/clients.ts";
import { prepareDefaultConfig, prepareUpstreamConfig } from "./support/gateway.ts";
import { startLambda } from "./support/lambda.ts";
import { checkRelay } from "./support/relay.ts";
import { getGovernedMetadata, parseTextContent } from "./support/results.ts";
import { checkSmoke } from "./support/smoke.ts";
import { startEverything } from "./support/upstreams.ts";

test("cargo lambda invoke", async (t) => {
  const lambda = await startLambda(t, await prepareDefaultConfig(t));

  for (const event of ["function-url", "http-api-stage", "rest-api-stage-base64"]) {
    await t.test(`the ${event} event calls a tool`, async () => {
      const { statusCode, body } = await lambda.invoke(event);
      assert.equal(statusCode, 200, body);
      const { result } = JSON.parse(body ?? "");
      assert.deepEqual(parseTextContent(result).echo, { message: "héllo" });
      assert.equal(getGovernedMetadata(result).principal.id, "agt_payops");
    });
  }

  await t.test("a notification gets 202 and no body", async () => {
    const { statusCode, body } = await lambda.invoke("notification");
    assert.equal(statusCode, 202);
    assert.equal(body ?? "", "");
  });

  await t.test("a call without a key gets 401 and a challenge", async () => {
    const { statusCode, headers } = await lambda.invoke("no-key");
    assert.equal(statusCode, 401);
    assert.match(headers["www-authenticate"] ?? "", /^Bearer /);
  });
});

test("server-everything through a function URL", async (t) => {
  const upstream = await startEverything(t);
  const { origin } = await startLambda(t, await prepareUpstreamConfig(t, upstream));
  await checkRelay(t, upstream, getHttpEndpoint(origin));
});

test("smoke against a function URL", (t) =>
  checkSmoke(t, async (launch) => (await startLambda(t, launch)).origin));
