// The official servers from PyPI, and one on FastMCP.
import type { TestContext } from "node:test";
import { createTemporaryDirectory, getPythonScriptPath, PYTHON } from "../support/paths.ts";
import { runCommand, startProcess } from "../support/process.ts";
import {
  createCallStep,
  createFailingCallStep,
  resetDirectory,
  type ServerFixture,
} from "./fixture.ts";

/** Makes a commit's hash the same on every run. */
const GIT_ENV = {
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  ...Object.fromEntries(
    ["AUTHOR", "COMMITTER"].flatMap((role) => [
      [`GIT_${role}_NAME`, "Interop"],
      [`GIT_${role}_EMAIL`, "interop@example.com"],
      [`GIT_${role}_DATE`, "1700000000 +0000"],
    ]),
  ),
};

export async function prepareGit(t: TestContext): Promise<ServerFixture> {
  const launch = { cwd: await createTemporaryDirectory(t), env: GIT_ENV };
  const repository = { repo_path: launch.cwd };
  return {
    server: { ...launch, command: PYTHON, args: ["-m", "mcp_server_git"] },
    async reset() {
      await resetDirectory(launch.cwd, { "menu.txt": "crème brûlée\n" });
      await runCommand("git", ["init", "--initial-branch=main"], launch);
      await runCommand("git", ["commit", "--allow-empty", "--message=Begin"], launch);
    },
    steps: [
      createCallStep("git_status", repository),
      createCallStep("git_add", { ...repository, files: ["menu.txt"] }),
      createCallStep("git_diff_staged", repository),
      createCallStep("git_commit", { ...repository, message: "Add dessert" }),
      createCallStep("git_create_branch", {
        ...repository,
        branch_name: "lunch",
        base_branch: null,
      }),
      createCallStep("git_log", { ...repository, max_count: 5 }),
      createCallStep("git_show", { ...repository, revision: "HEAD" }),
      createFailingCallStep("git_checkout", { ...repository, branch_name: "absent" }),
    ],
  };
}

export async function prepareTime(t: TestContext): Promise<ServerFixture> {
  const args = ["-m", "mcp_server_time", "--local-timezone", "Asia/Tokyo"];
  const zones = { source_timezone: "Asia/Tokyo", target_timezone: "Asia/Kathmandu" };
  return {
    server: { command: PYTHON, args, cwd: await createTemporaryDirectory(t), env: {} },
    steps: [
      createCallStep("get_current_time", { timezone: "UTC" }),
      createCallStep("convert_time", { ...zones, time: "16:30" }),
      createFailingCallStep("convert_time", { ...zones, time: "25:00" }),
      createFailingCallStep("get_current_time", { timezone: "Mars/Olympus" }),
    ],
    // Today's date and weekday, and the time of day only in UTC.
    volatile: /\d{4}-\d\d-\d\dT(?:[\d:]+\+00:00)?|[A-Z][a-z]+day/g,
  };
}

export async function prepareFastMcp(t: TestContext): Promise<ServerFixture> {
  const launch = { cwd: await createTemporaryDirectory(t), env: {} };
  const server = startProcess(t, PYTHON, [getPythonScriptPath("pantry_server")], launch);
  const items = [
    { name: "saffron", grams: 0.1, shelf: "top" },
    { name: "mjöl", grams: 2e3, shelf: null },
  ];
  return {
    server: { url: `${await server.waitForOutput(/Uvicorn running on (http:\S+)/)}/mcp` },
    steps: [
      createCallStep("weigh", { items }),
      createCallStep("label", { name: "🫙", copies: 2 }),
      { ...createCallStep("count", { shelves: 3 }), progress: 3 },
      createCallStep("tidy"),
      createFailingCallStep("spill"),
    ],
  };
}
