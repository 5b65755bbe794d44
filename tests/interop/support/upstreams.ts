// Real MCP servers to put behind the gateway.
import type { TestContext } from "node:test";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, fromJsonSchema, McpServer } from "@modelcontextprotocol/server";
import { startServer } from "./http.ts";
import { getPackageEntryPoint, SUITE_DIRECTORY } from "./paths.ts";
import { startProcess } from "./process.ts";

type Call = [tool: string, args: Record<string, unknown>];

export interface Upstream {
  /** The server name in the gateway's config, which is also the prefix of its tools. */
  name: string;
  url: string;
  /** The newest protocol revision that the server supports. */
  revision: string;
  /** Calls with deterministic results. */
  validCalls: Call[];
  /** A call that violates the tool's input schema. */
  invalidCall: Call;
}

/** The name under which the gateway offers an upstream's tool. */
export function getPrefixedName(upstream: Upstream, tool: string): string {
  return `${upstream.name}__${tool}`;
}

export const EVERYTHING_CALLS: Call[] = [
  ["echo", { message: 'naïve "quotes",\na new line and 🦀' }],
  ["get-sum", { a: 0.1, b: 2e21 }],
  ["get-tiny-image", {}],
  ["get-structured-content", { location: "Chicago" }],
  ["get-annotated-message", { messageType: "error", includeImage: true }],
  ["get-resource-links", { count: 2 }],
];

/** Starts the protocol's reference server on one of its HTTP transports, and returns its origin. */
export function serveEverything(
  t: TestContext,
  transport: "streamableHttp" | "sse",
): Promise<string> {
  const program = getPackageEntryPoint("server-everything");
  const args = ["--import", "./support/bind-loopback.ts", program, transport];
  return startProcess(t, process.execPath, args, { cwd: SUITE_DIRECTORY, env: {} }).waitForOutput(
    /^bound to (\S+)/,
  );
}

/** Starts the reference server, which uses sessions and responds with SSE. */
export async function startEverything(t: TestContext): Promise<Upstream> {
  return {
    name: "everything",
    url: `${await serveEverything(t, "streamableHttp")}/mcp`,
    revision: "2025-11-25",
    validCalls: EVERYTHING_CALLS,
    invalidCall: ["get-structured-content", { location: "Atlantis" }],
  };
}

/** A server on the official SDK that rejects the 2025 revisions. */
export async function startModern(t: TestContext): Promise<Upstream> {
  const handler = createMcpHandler(createModernServer, { legacy: "reject" });
  t.after(() => handler.close());
  return {
    name: "modern",
    url: `${await startServer(t, toNodeHandler(handler))}/mcp`,
    revision: "2026-07-28",
    validCalls: [
      ["greet", { city: "Oslo" }],
      ["greet", { city: "São Paulo" }],
      ["fail", {}],
    ],
    invalidCall: ["greet", {}],
  };
}

function createModernServer(): McpServer {
  const server = new McpServer({ name: "modern", version: "1.0.0" });

  // The SDK rejects a call whose Mcp-Param-City header differs from the argument.
  const city = { type: "string", "x-mcp-header": "City" } as const;
  const inputSchema = fromJsonSchema<{ city: string }>({
    type: "object",
    properties: { city },
    required: ["city"],
  });
  server.registerTool("greet", { description: "Greets a city.", inputSchema }, ({ city }) => ({
    content: [{ type: "text", text: `Hello, ${city}` }],
    structuredContent: { city },
  }));

  server.registerTool("fail", { description: "Always reports a tool error." }, () => ({
    content: [{ type: "text", text: "out of order" }],
    isError: true,
  }));

  server.registerTool("whoami", { description: "Tells what it knows of its caller." }, (call) => ({
    content: [],
    structuredContent: {
      _meta: call.mcpReq._meta,
      headers: Object.fromEntries(call.http?.req?.headers ?? []),
    },
  }));

  return server;
}
