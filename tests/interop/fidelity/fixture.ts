// A real server and the requests whose responses the gateway must not change.
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Arguments } from "../support/clients.ts";
import type { Command } from "../support/process.ts";

/** An entry of `mcpServers`. */
export type ServerConfig = { url: string; type?: "sse" } | Command;

export interface Step {
  method: string;
  /** Tool and prompt names have no gateway prefix. */
  params: Arguments;
  /** Whether the response is a tool error. */
  expectsError?: boolean;
  /** How many progress notifications come before the response. */
  progress?: number;
}

export interface ServerFixture {
  server: ServerConfig;
  steps: Step[];
  /** Restores the server state that `steps` modify. */
  reset?(): Promise<void>;
  /** Text that depends on the clock. */
  volatile?: RegExp;
}

export function createRequestStep(method: string, params: Arguments = {}): Step {
  return { method, params };
}

export function createCallStep(name: string, args: Arguments = {}): Step {
  return createRequestStep("tools/call", { name, arguments: args });
}

export function createFailingCallStep(name: string, args: Arguments = {}): Step {
  return { ...createCallStep(name, args), expectsError: true };
}

/** Replaces the contents of `directory` with `files`. It may be a running server's `cwd`. */
export async function resetDirectory(
  directory: string,
  files: Record<string, string>,
): Promise<void> {
  for (const name of await readdir(directory)) await rm(join(directory, name), { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    const path = join(directory, name);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content);
  }
}
