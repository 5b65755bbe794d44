// Runs the official conformance suite and reads its results.
import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { TestContext } from "node:test";
import {
  createTemporaryDirectory,
  getPackageDirectory,
  getPackageEntryPoint,
} from "../support/paths.ts";
import { runCommand } from "../support/process.ts";

const PACKAGE = "conformance";

export interface Expectation {
  revision: string;
  /** How many of the revision's scored scenarios pass. */
  passCount: number;
  /** An expected-failures file in this directory. */
  baseline: string;
}

interface Check {
  id: string;
  status: string;
  errorMessage?: string;
}

export async function checkConformance(
  t: TestContext,
  url: string,
  { revision, passCount: expectedPassCount, baseline }: Expectation,
): Promise<void> {
  const outputDirectory = await createTemporaryDirectory(t);
  const args = [
    ...[getPackageEntryPoint(PACKAGE), "server", "--url", url, "--requirements", revision],
    ...[
      "--expected-failures",
      join(import.meta.dirname, baseline),
      "--output-dir",
      outputDirectory,
    ],
  ];
  const failure = await runCommand(process.execPath, args, { cwd: outputDirectory, env: {} }).then(
    () => undefined,
    (error: Error) => error,
  );

  const scenarios = await readScoredScenarios(revision);
  const results = await Promise.all(
    scenarios.map((scenario) => readChecks(outputDirectory, scenario)),
  );
  const passCount = results.filter(isPass).length;
  t.diagnostic(`${passCount} of ${scenarios.length} scored scenarios passed`);

  const failedChecks = results.flat().filter(({ status }) => /FAILURE|WARNING/.test(status));
  const report = failedChecks.map((check) => `${check.status} ${check.id}: ${check.errorMessage}`);
  assert.equal(
    passCount,
    expectedPassCount,
    [`${passCount} scenarios passed, expected ${expectedPassCount}`, ...report].join("\n"),
  );
  assert.ok(!failure, [failure?.message, ...report].join("\n"));
}

async function readScoredScenarios(revision: string): Promise<string[]> {
  const path = join(getPackageDirectory(PACKAGE), "requirements", `${revision}.yaml`);
  const requirements = await readFile(path, "utf8");
  const list = /^server:\n((?: {2}- .+\n)+)/m.exec(requirements)?.[1];
  assert.ok(list, `no server scenarios for ${revision}`);
  return list.match(/\S+$/gm) ?? [];
}

async function readChecks(outputDirectory: string, scenario: string): Promise<Check[]> {
  const timestamped = new RegExp(`^server-${scenario}-\\d{4}-`);
  const resultDirectory = (await readdir(outputDirectory)).find((name) => timestamped.test(name));
  assert.ok(resultDirectory, `${scenario} did not run`);
  return JSON.parse(await readFile(join(outputDirectory, resultDirectory, "checks.json"), "utf8"));
}

function isPass(checks: Check[]): boolean {
  const statuses = new Set(checks.map(({ status }) => status));
  return !statuses.has("FAILURE") && (statuses.has("SUCCESS") || statuses.has("WARNING"));
}
