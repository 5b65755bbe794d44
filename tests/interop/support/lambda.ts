// The function under `cargo lambda watch`, which emulates Lambda's runtime API and function URLs.
import { join } from "node:path";
import type { TestContext } from "node:test";
import { findFreePort, formatOrigin, LOOPBACK, waitForResponse } from "./http.ts";
import { ROOT, SUITE_DIRECTORY } from "./paths.ts";
import { type LaunchOptions, runCommand, startProcess } from "./process.ts";

/** What a function returns to API Gateway or to a function URL. */
export interface LambdaResponse {
  statusCode: number;
  headers: Record<string, string>;
  body?: string;
}

export interface Lambda {
  /** The emulated function URL. */
  origin: string;
  /** Sends `events/<event>.json` with `cargo lambda invoke`. */
  invoke(event: string): Promise<LambdaResponse>;
}

export async function startLambda(t: TestContext, launch: LaunchOptions): Promise<Lambda> {
  const port = await findFreePort();
  // Without an address the emulator listens on every interface.
  const address = ["--invoke-address", LOOPBACK, "--invoke-port", String(port)];
  const target = ["--manifest-path", join(ROOT, "Cargo.toml"), "--bin", "governed-mcp-function"];
  // Without `--disable-cors`, the emulator would respond instead of the function.
  const flags = ["--ignore-changes", "--disable-cors", "--locked", "--color", "never"];
  const watch = startProcess(
    t,
    "cargo",
    ["lambda", "watch", ...address, ...target, ...flags],
    launch,
  );
  const origin = formatOrigin(port);
  // The emulator logs its port before binding it, and starts the function on the first request.
  await watch.waitFor(waitForResponse(`${origin}/health`, t.signal));

  return {
    origin,
    async invoke(event) {
      const file = join(SUITE_DIRECTORY, "events", `${event}.json`);
      const args = ["lambda", "invoke", ...address, "--data-file", file];
      return JSON.parse(await watch.waitFor(runCommand("cargo", args, launch)));
    },
  };
}
