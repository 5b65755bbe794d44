// The server that the conformance scenarios expect: stateless in 2026-07-28, with sessions in 2025.
import { randomUUID } from "node:crypto";
import type { TestContext } from "node:test";
import { localhostHostValidation, toNodeHandler } from "@modelcontextprotocol/node";
import {
  createMcpHandler,
  isLegacyRequest,
  McpServer,
  WebStandardStreamableHTTPServerTransport as Transport,
} from "@modelcontextprotocol/server";
import { startServer } from "../support/http.ts";
import { addInputTools, ROUND_CODEC } from "./input-tools.ts";
import { addPrompts } from "./prompts.ts";
import { addResources } from "./resources.ts";
import { addTools } from "./tools.ts";

/** Starts the upstream for the duration of the test and returns its URL. */
export async function startUpstream(t: TestContext): Promise<string> {
  const modern = createMcpHandler(createServer, { legacy: "reject" });
  t.after(() => modern.close());
  const legacy = createSessionHandler(t);
  const handle = toNodeHandler({
    fetch: async (request) =>
      (await isLegacyRequest(request)) ? legacy(request) : modern.fetch(request),
  });
  const validateHost = localhostHostValidation();
  const origin = await startServer(t, (incoming, outgoing) => {
    if (validateHost(incoming, outgoing)) handle(incoming, outgoing);
  });
  return `${origin}/mcp`;
}

function createSessionHandler(t: TestContext): (request: Request) => Promise<Response> {
  const sessions = new Map<string, Transport>();
  t.after(() => Promise.all([...sessions.values()].map((transport) => transport.close())));

  async function openSession(): Promise<Transport> {
    const transport: Transport = new Transport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await createServer().connect(transport);
    return transport;
  }

  return async (request) => {
    const id = request.headers.get("mcp-session-id");
    const transport = id === null ? await openSession() : sessions.get(id);
    return transport?.handleRequest(request) ?? new Response(null, { status: 404 });
  };
}

function createServer(): McpServer {
  const staticList = { listChanged: false };
  const capabilities = {
    tools: staticList,
    prompts: staticList,
    resources: { ...staticList, subscribe: true },
    completions: {},
    logging: {},
  };
  const server = new McpServer(
    { name: "conformance-upstream", version: "1.0.0" },
    { capabilities, requestState: { verify: ROUND_CODEC.verify } },
  );
  for (const add of [addTools, addInputTools, addPrompts, addResources]) add(server);
  return server;
}
