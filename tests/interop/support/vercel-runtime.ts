// Emulates Vercel's side of the production handshake: a Unix socket on which the function reports,
// in NUL-terminated JSON, and a proxy that numbers each request.
import { EventEmitter, once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { findFreePort, formatOrigin, startProxy } from "./http.ts";
import { createTemporaryDirectory } from "./paths.ts";
import { type LaunchOptions, startProcess } from "./process.ts";

/** The message that the function sends to Vercel when it finishes a request. */
export interface EndMessage {
  context: { invocationId: string; requestId: number };
  error: unknown;
}

export interface VercelFunction {
  origin: string;
  /** Waits for the next `end` message. Call it before sending the request. */
  waitForEnd(): Promise<EndMessage>;
  /** Sends SIGTERM, as Vercel does to retire an instance, and returns the exit code. */
  stop(): Promise<number | null>;
}

export async function startVercel(
  t: TestContext,
  executable: string,
  { cwd, env }: LaunchOptions,
): Promise<VercelFunction> {
  const socket = join(await createTemporaryDirectory(t), "ipc.sock");
  const messages = await receiveMessages(t, socket);
  const platform = { VERCEL_IPC_PATH: socket, VERCEL_DEV_PORT: String(await findFreePort()) };
  const instance = startProcess(t, executable, [], {
    cwd,
    env: { ...env, ...platform, VERCEL: "1" },
  });
  const [{ httpPort }] = await instance.waitFor(once(messages, "server-started"));

  let requestId = 0;
  const origin = await startProxy(t, ({ headers }) => {
    requestId += 1;
    return {
      origin: formatOrigin(httpPort),
      headers: {
        "x-forwarded-host": headers.host,
        "x-vercel-internal-invocation-id": `invocation-${requestId}`,
        "x-vercel-internal-request-id": requestId,
      },
    };
  });

  async function waitForEnd(): Promise<EndMessage> {
    const [end] = await instance.waitFor(once(messages, "end"));
    return end;
  }

  return { origin, waitForEnd, stop: instance.stop };
}

/** Listens at `path`, and emits the payload of each message under its type. */
async function receiveMessages(t: TestContext, path: string): Promise<EventEmitter> {
  const messages = new EventEmitter();
  const server = createServer((connection) => {
    let partialFrame = "";
    connection.setEncoding("utf8").on("data", (chunk) => {
      const frames = (partialFrame + chunk).split("\0");
      partialFrame = frames.pop() ?? "";
      for (const frame of frames) {
        const { type, payload } = JSON.parse(frame);
        messages.emit(type, payload);
      }
    });
  });
  t.after(() => server.close());
  await once(server.listen(path), "listening");
  return messages;
}
