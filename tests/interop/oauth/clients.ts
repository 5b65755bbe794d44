// The official clients, configured with only the gateway's URL.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import {
  type CallToolResult,
  Client,
  type OAuthClientProvider,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { UnauthorizedError as UnauthorizedV1 } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CLIENT_INFO } from "../support/clients.ts";
import { startServer } from "../support/http.ts";
import { createTemporaryDirectory, getPythonScriptPath, PYTHON } from "../support/paths.ts";
import { startProcess } from "../support/process.ts";

/** Completes the authorization flow at `url`, as a user would in a browser. */
export type Authorize = (url: string) => Promise<unknown>;

/** Creates an in-memory OAuth client provider and starts a server for its redirect URI. */
export async function createAuthProvider(t: TestContext, authorize: Authorize) {
  const { promise: callback, resolve } = Promise.withResolvers<URLSearchParams>();
  const origin = await startServer(t, (request, response) => {
    resolve(new URL(request.url ?? "", origin).searchParams);
    response.end();
  });
  const redirectUrl = `${origin}/callback`;
  const client = createCell();
  const tokens = createCell();
  const verifier = createCell();
  const discovery = createCell();
  const authProvider = {
    redirectUrl,
    clientMetadata: {
      client_name: "TypeScript client",
      redirect_uris: [redirectUrl],
      token_endpoint_auth_method: "none",
    },
    clientInformation: client.get,
    saveClientInformation: client.set,
    tokens: tokens.get,
    saveTokens: tokens.set,
    codeVerifier: verifier.get,
    saveCodeVerifier: verifier.set,
    discoveryState: discovery.get,
    saveDiscoveryState: discovery.set,
    async redirectToAuthorization(url: URL) {
      await authorize(url.href);
    },
  } satisfies OAuthClientProvider;
  return { authProvider, callback };
}

/** The SDKs store different types, and each reads back only its own. */
function createCell() {
  let stored: unknown;
  return {
    get: () => stored as never,
    set(value: unknown): void {
      stored = value;
    },
  };
}

export async function connectAuthorizedClient(
  t: TestContext,
  url: URL,
  authorize: Authorize,
  mode: "auto" | "legacy" = "auto",
): Promise<Client> {
  const { authProvider, callback } = await createAuthProvider(t, authorize);
  const createTransport = () => new StreamableHTTPClientTransport(url, { authProvider });
  const client = new Client(CLIENT_INFO, { versionNegotiation: { mode } });
  t.after(() => client.close());
  const firstTransport = createTransport();
  await assert.rejects(client.connect(firstTransport), UnauthorizedError);
  await firstTransport.finishAuth(await callback);
  await client.connect(createTransport());
  return client;
}

const PING = { name: "echo_ping", arguments: {} };

type Ping = (t: TestContext, url: URL, authorize: Authorize) => Promise<CallToolResult>;

/** Each client obtains a token and calls `echo_ping` with it. */
export const PINGS = {
  "client 2 in 2026-07-28": async (t, url, authorize) =>
    (await connectAuthorizedClient(t, url, authorize)).callTool(PING),

  "client 2 in 2025-11-25": async (t, url, authorize) =>
    (await connectAuthorizedClient(t, url, authorize, "legacy")).callTool(PING),

  async "sdk 1"(t, url, authorize) {
    const { authProvider, callback } = await createAuthProvider(t, authorize);
    const client = new ClientV1(CLIENT_INFO);
    t.after(() => client.close());
    const firstTransport = new HttpV1(url, { authProvider });
    await assert.rejects(client.connect(firstTransport), UnauthorizedV1);
    await firstTransport.finishAuth((await callback).get("code") ?? "");
    await client.connect(new HttpV1(url, { authProvider }));
    return (await client.callTool(PING)) as CallToolResult;
  },

  async "the Python client"(t, url, authorize) {
    const launch = { cwd: await createTemporaryDirectory(t), env: {} };
    const client = startProcess(
      t,
      PYTHON,
      [getPythonScriptPath("oauth_client"), url.href, PING.name],
      launch,
    );
    await authorize(await client.waitForOutput(/^open (\S+)/));
    await client.waitForExit();
    return JSON.parse(await client.waitForOutput(/^result (.+)/));
  },
} satisfies Record<string, Ping>;
