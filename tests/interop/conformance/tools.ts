// Tools that need nothing from the client.
import { setTimeout } from "node:timers/promises";
import type { CallToolResult, McpServer, ServerContext } from "@modelcontextprotocol/server";
import {
  createEmbeddedResource,
  createTextContent,
  createTextResult,
  IMAGE,
  WAV,
} from "./content.ts";

/** Keeps notifications in separate chunks of the stream, and ahead of the result. */
const PAUSE_MS = 50;

const FIXED_RESULTS: Record<string, CallToolResult> = {
  test_simple_text: createTextResult("Plain words."),
  test_image_content: { content: [IMAGE] },
  test_audio_content: { content: [{ type: "audio", mimeType: "audio/wav", data: WAV }] },
  test_embedded_resource: { content: [createEmbeddedResource("test://embedded-resource")] },
  test_multiple_content_types: {
    content: [
      createTextContent("One of each."),
      IMAGE,
      createEmbeddedResource("test://mixed-content-resource"),
    ],
  },
  test_error_handling: { ...createTextResult("Broken on purpose."), isError: true },
};

export function addTools(server: McpServer): void {
  for (const [name, result] of Object.entries(FIXED_RESULTS)) {
    server.registerTool(name, { description: "Returns a fixed result." }, () => result);
  }
  for (const name of ["test_tool_with_logging", "test_logging_tool"]) {
    server.registerTool(name, { description: "Logs three lines." }, sendLogs);
  }
  server.registerTool(
    "test_tool_with_progress",
    { description: "Reports three steps." },
    reportProgress,
  );
}

async function sendLogs({ mcpReq }: ServerContext): Promise<CallToolResult> {
  for (const line of ["first", "second", "third"]) {
    await mcpReq.log("info", line);
    await setTimeout(PAUSE_MS);
  }
  return createTextResult("Logged.");
}

async function reportProgress({ mcpReq }: ServerContext): Promise<CallToolResult> {
  const progressToken = mcpReq._meta?.progressToken;
  for (const progress of [0, 50, 100]) {
    if (progressToken !== undefined) {
      const params = { progressToken, progress, total: 100 };
      await mcpReq.notify({ method: "notifications/progress", params });
    }
    await setTimeout(PAUSE_MS);
  }
  return createTextResult("Arrived.");
}
