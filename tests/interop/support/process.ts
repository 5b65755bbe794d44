// Child processes that stop with their test and inherit no gateway environment variables.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { promisify } from "node:util";

export type Env = Record<string, string>;

/** A working directory and the variables to add to the inherited environment. */
export interface LaunchOptions {
  cwd: string;
  env: Env;
}

export interface Command extends LaunchOptions {
  command: string;
  args: string[];
}

export interface Service {
  /** Returns the first capture group of the first output line that matches `pattern`. */
  waitForOutput(pattern: RegExp): Promise<string>;
  /** Waits for `event`. Rejects with the process output if the process exits or times out first. */
  waitFor<T>(event: Promise<T>): Promise<T>;
  /** Waits for the process to exit and returns its output. Rejects on a nonzero exit code. */
  waitForExit(): Promise<string>;
  /** Sends SIGTERM and returns the exit code. */
  stop(): Promise<number | null>;
}

const TIMEOUT_MS = 60_000;
const EXCLUDED_VARIABLES = /^(GATEWAY_|DATABASE_|POSTGRES_|SEARCH_URL$|PORT$|VERCEL|AWS_)/;

function buildEnvironment(extra: Env): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !EXCLUDED_VARIABLES.test(name));
  return { ...Object.fromEntries(inherited), ...extra };
}

/** Runs `command` to completion and returns its stdout. Rejects on a nonzero exit code. */
export async function runCommand(
  command: string,
  args: string[],
  { cwd, env }: LaunchOptions,
  timeout = TIMEOUT_MS,
): Promise<string> {
  const options = { cwd, env: buildEnvironment(env), timeout };
  const { stdout } = await promisify(execFile)(command, args, options);
  return stdout;
}

/** Starts a long-running command, and stops it when the test ends. */
export function startProcess(
  t: TestContext,
  command: string,
  args: string[],
  launch: LaunchOptions,
): Service {
  const child = spawn(command, args, { cwd: launch.cwd, env: buildEnvironment(launch.env) });
  // "close" waits for every holder of the pipes, so it covers the command's own children too.
  const closed = once(child, "close");
  const streams = [child.stdout, child.stderr].map((input) => createInterface({ input }));
  const onLine = (listener: (line: string) => void): void => {
    for (const stream of streams) stream.on("line", listener);
  };
  const output: string[] = [];
  onLine((line) => output.push(line));

  async function failAfter(reason: string, trigger: Promise<unknown>): Promise<never> {
    await trigger;
    throw new Error([`${command} ${reason}:`, ...output].join("\n"));
  }

  function waitFor<T>(event: Promise<T>): Promise<T> {
    const deadline = once(AbortSignal.timeout(TIMEOUT_MS), "abort");
    return Promise.race([event, failAfter("exited", closed), failAfter("timed out", deadline)]);
  }

  function waitForOutput(pattern: RegExp): Promise<string> {
    const { promise, resolve } = Promise.withResolvers<string>();
    const matchLine = (line: string): void => {
      const capture = pattern.exec(line)?.[1];
      if (capture) resolve(capture);
    };
    output.forEach(matchLine);
    onLine(matchLine);
    return waitFor(promise);
  }

  async function waitForExit(): Promise<string> {
    const [code] = await waitFor(closed);
    return code === 0 ? output.join("\n") : failAfter(`exited with ${code}`, closed);
  }

  async function stop(): Promise<number | null> {
    child.kill("SIGTERM");
    const killTimer = setTimeout(() => child.kill("SIGKILL"), TIMEOUT_MS);
    await closed.finally(() => clearTimeout(killTimer));
    return child.exitCode;
  }

  t.after(stop);
  return { waitForOutput, waitFor, waitForExit, stop };
}
