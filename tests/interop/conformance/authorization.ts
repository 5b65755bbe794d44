// The conformance suite's authorization scenarios.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { findFreePort, formatOrigin } from "../support/http.ts";
import { getPackageEntryPoint, SUITE_DIRECTORY } from "../support/paths.ts";
import { runCommand, startProcess } from "../support/process.ts";
import { SERVER_SCENARIOS } from "./authorization-scenarios.ts";

const PROGRAM = ["--import", "./conformance/bind-loopback.ts", getPackageEntryPoint("conformance")];
// The client script is a separate test and must not report to this test runner.
const LAUNCH = { cwd: SUITE_DIRECTORY, env: { NODE_TEST_CONTEXT: "", NO_COLOR: "1" } };

export async function listScenarios(): Promise<string[]> {
  const list = await runCommand(process.execPath, [...PROGRAM, "list"], LAUNCH);
  return list.match(/(?<=- )auth\S+/g) ?? [];
}

/** The suite exits 0 only if no check fails or warns. */
export async function checkClient(t: TestContext, scenario: string): Promise<void> {
  const args = ["client", "--scenario", scenario, "--command", "node conformance/oauth-client.ts"];
  const report = await startProcess(
    t,
    process.execPath,
    [...PROGRAM, ...args],
    LAUNCH,
  ).waitForExit();
  assert.match(report, /Passed: [1-9]\d*\/\d+, 0 failed, 0 warnings/);
}

export async function checkAuthorizationServer(
  t: TestContext,
  issuer: string,
  authorize: (url: string) => Promise<unknown>,
): Promise<void> {
  const port = await findFreePort();
  const registration = await fetch(`${issuer}/oauth/register`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ redirect_uris: [`${formatOrigin(port)}/callback`] }),
  });
  const { client_id } = (await registration.json()) as { client_id: string };
  const args = [
    ...["authorization", "--url", issuer, "--resource", `${issuer}/mcp`],
    ...["--client-id", client_id, "--port", String(port)],
  ];
  const suite = startProcess(t, process.execPath, [...PROGRAM, ...args], LAUNCH);
  await authorize(await suite.waitForOutput(/^(http:\S+\/authorize\?\S+)/));
  const report = await suite.waitForExit();
  for (const scenario of SERVER_SCENARIOS) {
    assert.match(report, new RegExp(`${scenario}: [1-9]\\d* passed, 0 failed`));
  }
}
