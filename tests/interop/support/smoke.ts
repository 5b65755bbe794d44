// Checks `governed-mcp smoke` against a deployment of the compiled-in config, on any host.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { prepareDefaultConfig, prepareUpstreamConfig, SECRETS } from "./gateway.ts";
import { CLI } from "./paths.ts";
import { type LaunchOptions, runCommand } from "./process.ts";
import { startModern } from "./upstreams.ts";

const DIRECTORY_ENV = { GATEWAY_DIRECTORY_KEY: "interop-directory-key-0123456789abcdef" };

/** Deploys with `deploy`, which returns the host's origin, and runs `smoke` against it. */
export async function checkSmoke(
  t: TestContext,
  deploy: (launch: LaunchOptions) => Promise<string>,
): Promise<void> {
  const origin = await deploy(await prepareDefaultConfig(t, { ...SECRETS, ...DIRECTORY_ENV }));
  const runSmoke = (url: string, launch: LaunchOptions) => runCommand(CLI, ["smoke", url], launch);

  await t.test("passes with the directory's key and the base URL", async (t) => {
    assert.match(await runSmoke(origin, await prepareDefaultConfig(t, DIRECTORY_ENV)), /echo_ping/);
  });

  await t.test("passes with the agent's key and the endpoint's URL", async (t) => {
    assert.match(await runSmoke(`${origin}/mcp`, await prepareDefaultConfig(t)), /echo_ping/);
  });

  await t.test("fails with a key that the deployment does not know", async (t) => {
    const unknownKeyLaunch = await prepareDefaultConfig(t, {
      GATEWAY_AGENT_KEY: "interop-unknown-key-0123456789",
    });
    await assert.rejects(runSmoke(origin, unknownKeyLaunch), { code: 1, stderr: /401/ });
  });

  await t.test("fails when the local config is not the deployed one", async (t) => {
    const edited = await prepareUpstreamConfig(t, await startModern(t));
    await assert.rejects(runSmoke(origin, edited), { code: 1, stderr: /config/ });
  });
}
