// `vercel build` on this checkout, with no account and no network.
import { existsSync } from "node:fs";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { createTemporaryDirectory, ROOT, SUITE_DIRECTORY } from "./paths.ts";
import { runCommand } from "./process.ts";

export interface Build {
  /** The output directory, in the layout of Vercel's Build Output API. */
  output: string;
  executable: string;
}

/** Sufficient for a clean build on two cores. */
const BUILD_TIMEOUT_MS = 20 * 60_000;

const ENV = {
  // Use plain cargo, as on Vercel's own machines, rather than cross-compile with Zig.
  VERCEL_BUILD_IMAGE: "1",
  // `.ci/tools.sh` preinstalls the builders, which the CLI would otherwise download.
  VERCEL_BUILDERS_DIR: join(ROOT, "target/tools/vercel-builders"),
  VERCEL_TELEMETRY_DISABLED: "1",
  NO_UPDATE_NOTIFIER: "1",
  CARGO_NET_OFFLINE: "true",
};

export async function runVercelBuild(t: TestContext): Promise<Build> {
  const launch = { cwd: ROOT, env: ENV };
  await runCommand("cargo", ["fetch", "--locked"], { cwd: ROOT, env: {} }, BUILD_TIMEOUT_MS);
  await linkProject(t);

  const output = await createTemporaryDirectory(t);
  const vercel = [
    join(SUITE_DIRECTORY, "node_modules/.bin/vercel"),
    "build",
    "--prod",
    "--output",
    output,
  ];
  // An empty home for the CLI, so that it cannot find the developer's login.
  const configArgs = ["--global-config", await createTemporaryDirectory(t)];
  // The CLI sends crash reports regardless of its settings, so it runs without a network.
  const unshareArgs = ["--map-root-user", "--net"];
  await runCommand("unshare", [...unshareArgs, ...vercel, ...configArgs], launch, BUILD_TIMEOUT_MS);

  const manifest = join(output, "functions/api/mcp.func/.vc-config.json");
  const { filePathMap } = JSON.parse(await readFile(manifest, "utf8"));
  return { output, executable: resolve(ROOT, filePathMap.executable) };
}

/** Writes a temporary `vercel link` file, unless the checkout is already linked. */
async function linkProject(t: TestContext): Promise<void> {
  const link = join(ROOT, ".vercel/project.json");
  if (existsSync(link)) return;
  await mkdir(dirname(link), { recursive: true });
  await writeFile(link, JSON.stringify({ projectId: "test", orgId: "test", settings: {} }));
  t.after(() => rm(link));
}
