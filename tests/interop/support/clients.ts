// The official SDK clients behind one interface, so that a test can run on each of them.
import type { TestContext } from "node:test";
import {
  type CallToolResult,
  Client,
  type ListToolsResult,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
  type VersionNegotiationMode,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport as TransportV1 } from "@modelcontextprotocol/sdk/shared/transport.js";
import { AGENT_HEADERS } from "./gateway.ts";
import { CLI } from "./paths.ts";
import type { Command, LaunchOptions } from "./process.ts";

export type Arguments = Record<string, unknown>;

/** An HTTP URL or a stdio command. */
export type Endpoint =
  { url: URL; type?: "sse"; requestInit?: RequestInit } | (Command & { stderr: "ignore" });

export interface Connection {
  /** The negotiated protocol revision, as the SDK reports it. */
  negotiated: string | undefined;
  list(params?: Arguments): Promise<ListToolsResult>;
  call(name: string, args?: Arguments): Promise<CallToolResult>;
}

export interface Sdk {
  name: string;
  /** The revision that this client is expected to negotiate with the gateway. */
  revision: string;
  connect(t: TestContext, endpoint: Endpoint): Promise<Connection>;
}

export const CLIENT_INFO = { name: "interop", version: "1.0.0" };

/** The negotiation modes of SDK 2 and the revision that each negotiates with the gateway. */
export const NEGOTIATIONS = [
  { mode: "auto", revision: "2026-07-28" },
  { mode: "legacy", revision: "2025-11-25" },
] as const;

/** Tries 2026-07-28 and falls back to older revisions. */
export const MODERN_SDK: Sdk = {
  name: "client 2 in 2026-07-28",
  revision: "2026-07-28",
  connect: (t, endpoint) => connectV2(t, endpoint, "auto"),
};

export const SDKS: Sdk[] = [
  MODERN_SDK,
  {
    name: "client 2 in 2025-11-25",
    revision: "2025-11-25",
    connect: (t, endpoint) => connectV2(t, endpoint, "legacy"),
  },
  { name: "sdk 1 in 2025-11-25", revision: "2025-11-25", connect: connectV1 },
];

/** The gateway at `origin`, with the agent's key. */
export function getHttpEndpoint(origin: string): Endpoint {
  return { url: new URL("/mcp", origin), requestInit: { headers: AGENT_HEADERS } };
}

/** A gateway that the client spawns. Its stderr carries the ledger and is ignored. */
export function getStdioEndpoint(launch: LaunchOptions): Endpoint {
  return { ...launch, command: CLI, args: ["stdio"], stderr: "ignore" };
}

/** Returns an SDK 2 `Client`, for tests that need methods that `Connection` lacks. */
export async function openClient(
  t: TestContext,
  endpoint: Endpoint,
  mode: VersionNegotiationMode,
): Promise<Client> {
  const client = new Client(CLIENT_INFO, { versionNegotiation: { mode } });
  t.after(() => client.close());
  await client.connect(createTransport(endpoint));
  return client;
}

function createTransport(endpoint: Endpoint): Transport {
  if ("command" in endpoint) return new StdioClientTransport(endpoint);
  if (endpoint.type === "sse") return new SSEClientTransport(endpoint.url, endpoint);
  return new StreamableHTTPClientTransport(endpoint.url, endpoint);
}

async function connectV2(
  t: TestContext,
  endpoint: Endpoint,
  mode: VersionNegotiationMode,
): Promise<Connection> {
  const client = await openClient(t, endpoint, mode);
  return {
    negotiated: client.getNegotiatedProtocolVersion(),
    list: (params) => client.listTools(params),
    call: (name, args) => client.callTool({ name, arguments: args }),
  };
}

async function connectV1(t: TestContext, endpoint: Endpoint): Promise<Connection> {
  const transport: TransportV1 =
    "url" in endpoint ? new HttpV1(endpoint.url, endpoint) : new StdioV1(endpoint);
  // SDK 1 reports the negotiated revision only to its transport.
  let negotiated: string | undefined;
  const setProtocolVersion = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (revision) => {
    negotiated = revision;
    setProtocolVersion?.(revision);
  };

  const client = new ClientV1(CLIENT_INFO);
  t.after(() => client.close());
  await client.connect(transport);
  return {
    negotiated,
    list: (params) => client.listTools(params) as Promise<ListToolsResult>,
    call: (name, args) => client.callTool({ name, arguments: args }) as Promise<CallToolResult>,
  };
}
