// Helpers that configure and start the gateway.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { LOOPBACK } from "./http.ts";
import { CLI, createTemporaryDirectory } from "./paths.ts";
import { type Env, type LaunchOptions, runCommand, startProcess } from "./process.ts";
import type { Upstream } from "./upstreams.ts";

/** The events under `events/` carry this key too. */
export const AGENT_KEY = "interop-agent-key-0123456789abcdef";
export const AGENT_HEADERS = { authorization: `Bearer ${AGENT_KEY}` };
/** The principal of `AGENT_KEY` in the config that `prepareLockedConfig` writes. */
export const PRINCIPAL_ID = "agt_ci";

export const SECRETS: Env = {
  GATEWAY_SECRET: "interop-secret-0123456789abcdef0123456789",
  GATEWAY_AGENT_KEY: AGENT_KEY,
};

/** Server options for the tests that need an upstream's definitions and results unchanged. */
export const VERBATIM = { lean: false };

/** Uses an empty working directory, so the gateway loads its compiled-in config. */
export async function prepareDefaultConfig(
  t: TestContext,
  env: Env = SECRETS,
): Promise<LaunchOptions> {
  return { cwd: await createTemporaryDirectory(t), env: { GATEWAY_STORE: "log", ...env } };
}

/** Writes a locked config that allows one upstream's tools and lists the packs in `list`. */
export function prepareUpstreamConfig(
  t: TestContext,
  { name, url }: Upstream,
  list: string[] = ["core", name],
): Promise<LaunchOptions> {
  const grants = { allow: ["echo_ping", `${name}:*`], list };
  return prepareLockedConfig(t, { [name]: { url, ...VERBATIM } }, grants);
}

/** Writes a locked config with `mcpServers` and one agent that has `grants`. */
export async function prepareLockedConfig(
  t: TestContext,
  mcpServers: Record<string, object>,
  grants: { allow: string[]; list: string[] },
): Promise<LaunchOptions> {
  const principal = {
    id: PRINCIPAL_ID,
    kind: "agent",
    orgId: "org_acme",
    displayName: "CI",
    keyEnv: "GATEWAY_AGENT_KEY",
    ...grants,
  };
  const config = { mcpServers, principals: [principal] };

  const { cwd, env } = await prepareDefaultConfig(t);
  const path = join(cwd, "gateway.json");
  await writeFile(path, JSON.stringify(config));
  const launch = { cwd, env: { ...env, GATEWAY_CONFIG: path } };
  await runCommand(CLI, ["lock"], launch);
  return launch;
}

/** Starts `governed-mcp serve` and returns its origin. */
export function startLocal(t: TestContext, launch: LaunchOptions): Promise<string> {
  const gateway = startProcess(t, CLI, ["serve", "--listen", `${LOOPBACK}:0`], launch);
  return gateway.waitForOutput(/(http:\/\/[\d.]+:\d+)\/mcp/);
}
