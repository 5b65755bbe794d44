// Small HTTP servers on loopback.
import { once } from "node:events";
import type { IncomingMessage, OutgoingHttpHeaders, RequestListener, Server } from "node:http";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

export const LOOPBACK = "127.0.0.1";
const POLL_INTERVAL_MS = 25;

/** The origin that a proxy forwards a request to, and the headers that it adds. */
export interface ProxyTarget {
  origin: string;
  headers?: OutgoingHttpHeaders;
}

export function formatOrigin(port: number): string {
  return `http://${LOOPBACK}:${port}`;
}

/** Serves `listener` until the test ends, and returns its origin. */
export async function startServer(t: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  t.after(() => server.close().closeAllConnections());
  return formatOrigin(await listen(server));
}

/** Starts a reverse proxy that calls `route` for each request, and returns its origin. */
export function startProxy(
  t: TestContext,
  route: (incoming: IncomingMessage) => ProxyTarget,
): Promise<string> {
  return startServer(t, (incoming, outgoing) => {
    const { origin, headers } = route(incoming);
    const forwarded = request(origin, {
      method: incoming.method,
      path: incoming.url,
      headers: { ...incoming.headers, ...headers },
    });
    forwarded.on("response", (response) => {
      response.pipe(outgoing.writeHead(response.statusCode ?? 502, response.headers));
    });
    forwarded.on("error", (error) => outgoing.destroy(error));
    incoming.pipe(forwarded);
  });
}

/** Finds a port for a program that cannot bind port 0 and report the result. */
export async function findFreePort(): Promise<number> {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), "close");
  return port;
}

/** Polls `url` until it responds or `signal` aborts. */
export async function waitForResponse(url: string, signal: AbortSignal): Promise<void> {
  while (!(await fetch(url, { signal }).catch(() => undefined))) {
    await setTimeout(POLL_INTERVAL_MS, undefined, { signal });
  }
}

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, LOOPBACK), "listening");
  return (server.address() as AddressInfo).port;
}
