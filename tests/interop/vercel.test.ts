// The function as Vercel builds it and runs it in production.
import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { getHttpEndpoint } from "./support/clients.ts";
import {
  AGENT_KEY,
  prepareDefaultConfig,
  prepareUpstreamConfig,
  SECRETS,
} from "./support/gateway.ts";
import { ROOT } from "./support/paths.ts";
import { checkRelay } from "./support/relay.ts";
import { checkSmoke } from "./support/smoke.ts";
import { startEverything } from "./support/upstreams.ts";
import { runVercelBuild } from "./support/vercel-build.ts";
import { startVercel } from "./support/vercel-runtime.ts";

const DEMO_KEY = "mcp_agt_payops_demo";

test("vercel build", async (t) => {
  const { output, executable } = await runVercelBuild(t);

  await t.test("publishes the files in public/ and no others", async () => {
    assert.deepEqual(
      await listFiles(join(output, "static")),
      await listFiles(join(ROOT, "public")),
    );
  });

  await t.test("sends every other path to the function", async () => {
    const { routes } = JSON.parse(await readFile(join(output, "config.json"), "utf8"));
    const rewrite = routes.find(({ dest }: { dest?: string }) => dest === "/api/mcp");
    for (const path of ["/mcp", "/health", "/v1/context/tax"]) {
      assert.match(path, new RegExp(rewrite.src));
    }
  });

  await t.test("the function reports the end of a request and exits on SIGTERM", async (t) => {
    const instance = await startVercel(t, executable, await prepareDefaultConfig(t));
    const [end, response] = await Promise.all([
      instance.waitForEnd(),
      sendPing(instance.origin, AGENT_KEY),
    ]);
    assert.equal(response.status, 200);
    assert.deepEqual(end, { context: { invocationId: "invocation-1", requestId: 1 }, error: null });
    assert.equal(await instance.stop(), 0);
  });

  await t.test("without GATEWAY_SECRET it returns 503 and names the variable", async (t) => {
    const launch = await prepareDefaultConfig(t, { GATEWAY_AGENT_KEY: AGENT_KEY });
    const { origin } = await startVercel(t, executable, launch);
    for (const response of [await fetch(`${origin}/health`), await sendPing(origin, AGENT_KEY)]) {
      assert.equal(response.status, 503);
      assert.match(await response.text(), /GATEWAY_SECRET/);
    }
  });

  await t.test("a demo key works only with GATEWAY_DEMO=1", async (t) => {
    // With no key set, the CLI would turn the demo keys on by itself.
    const { GATEWAY_AGENT_KEY: _, ...keyless } = SECRETS;
    const demoDisabled = await startVercel(t, executable, await prepareDefaultConfig(t, keyless));
    assert.equal((await sendPing(demoDisabled.origin, DEMO_KEY)).status, 503);

    const demo = await startVercel(
      t,
      executable,
      await prepareDefaultConfig(t, { GATEWAY_DEMO: "1" }),
    );
    assert.equal((await sendPing(demo.origin, DEMO_KEY)).status, 200);
  });

  await t.test("server-everything through the function", async (t) => {
    const upstream = await startEverything(t);
    const { origin } = await startVercel(t, executable, await prepareUpstreamConfig(t, upstream));
    await checkRelay(t, upstream, getHttpEndpoint(origin));
  });

  await t.test("smoke against the function", (t) =>
    checkSmoke(t, async (launch) => (await startVercel(t, executable, launch)).origin),
  );
});

function sendPing(origin: string, key: string): Promise<Response> {
  return fetch(`${origin}/mcp`, {
    method: "POST",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" }),
  });
}

async function listFiles(directory: string): Promise<string[]> {
  return (await readdir(directory, { recursive: true })).sort();
}
