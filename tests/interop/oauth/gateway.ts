// A gateway with a store, an agent and a user who can delegate to the agent.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { PRINCIPAL_ID, SECRETS, startLocal } from "../support/gateway.ts";
import { startProxy } from "../support/http.ts";
import { CLI, createTemporaryDirectory } from "../support/paths.ts";
import { type Env, type LaunchOptions, startProcess } from "../support/process.ts";

export const USER = { id: "usr_dana", key: "interop-human-key-0123456789abcdef" };

const PRINCIPALS = [
  {
    id: PRINCIPAL_ID,
    kind: "agent",
    displayName: "CI",
    keyEnv: "GATEWAY_AGENT_KEY",
    allow: ["echo_ping", "upstream:*"],
  },
  { id: "agt_idle", kind: "agent", displayName: "An agent with no tools" },
  {
    id: USER.id,
    kind: "human",
    displayName: "Dana",
    keyEnv: "GATEWAY_HUMAN_KEY",
    delegates: [PRINCIPAL_ID, "agt_idle"],
  },
].map((principal) => ({ ...principal, orgId: "org_acme" }));

export interface InstancePair {
  /** The public URL. It is reserved first because the config must contain it. */
  origin: string;
  start(launch: LaunchOptions): Promise<void>;
}

/** All processes started with the returned options share one SQLite file. */
export async function prepareConfig(
  t: TestContext,
  config: object,
  env: Env = {},
): Promise<LaunchOptions> {
  const cwd = await createTemporaryDirectory(t);
  const path = join(cwd, "gateway.json");
  await writeFile(path, JSON.stringify({ principals: PRINCIPALS, ...config }));
  return { cwd, env: { ...SECRETS, GATEWAY_HUMAN_KEY: USER.key, GATEWAY_CONFIG: path, ...env } };
}

/** Starts a round-robin proxy for two instances, so consecutive requests alternate between them. */
export async function reservePair(t: TestContext): Promise<InstancePair> {
  const instances: string[] = [];
  const origin = await startProxy(t, () => {
    const [next] = instances.reverse();
    assert.ok(next, "the pair has not started");
    return { origin: next };
  });
  return {
    origin,
    async start(launch) {
      instances.push(...(await Promise.all([startLocal(t, launch), startLocal(t, launch)])));
    },
  };
}

/** Runs `governed-mcp connect upstream` and passes its authorization URL to `authorize`. */
export async function connectUpstream(
  t: TestContext,
  launch: LaunchOptions,
  authorize: (url: string) => Promise<unknown>,
): Promise<void> {
  const command = startProcess(t, CLI, ["connect", "upstream"], launch);
  await authorize(await command.waitForOutput(/^(http:\S+)$/));
  await command.waitForExit();
}
