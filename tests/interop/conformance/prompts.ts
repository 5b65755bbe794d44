// Prompts, and the completion of their arguments.
import {
  type ContentBlock,
  type GetPromptResult,
  inputRequired,
  type McpServer,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { createEmbeddedResource, createStringSchema, createTextContent, IMAGE } from "./content.ts";
import { CONTEXT } from "./input-requests.ts";
import { hasAllResponses } from "./input-tools.ts";

const SUGGESTIONS = ["parcel", "parrot", "test-tube"];

export function addPrompts(server: McpServer): void {
  server.registerPrompt("test_simple_prompt", { description: "Has one line." }, () =>
    createUserPrompt(createTextContent("Say something.")),
  );
  server.registerPrompt("test_prompt_with_image", { description: "Holds an image." }, () =>
    createUserPrompt(IMAGE, createTextContent("What colour is it?")),
  );
  server.registerPrompt(
    "test_prompt_with_arguments",
    { description: "Repeats its arguments.", argsSchema: createStringSchema("arg1", "arg2") },
    ({ arg1, arg2 }) => createUserPrompt(createTextContent(`Compare ${arg1} with ${arg2}.`)),
  );
  server.registerPrompt(
    "test_prompt_with_embedded_resource",
    { description: "Holds a resource.", argsSchema: createStringSchema("resourceUri") },
    ({ resourceUri }) =>
      createUserPrompt(createEmbeddedResource(resourceUri), createTextContent("Sum it up.")),
  );
  server.registerPrompt(
    "test_input_required_result_prompt",
    { description: "Asks the client first." },
    (call: ServerContext) => {
      const inputRequests = { user_context: CONTEXT };
      if (!hasAllResponses(call, inputRequests)) return inputRequired({ inputRequests });
      return createUserPrompt(createTextContent(JSON.stringify(call.mcpReq.inputResponses)));
    },
  );

  server.server.setRequestHandler("completion/complete", ({ params }) => ({
    completion: { values: SUGGESTIONS.filter((word) => word.startsWith(params.argument.value)) },
  }));
}

function createUserPrompt(...blocks: ContentBlock[]): GetPromptResult {
  return { messages: blocks.map((content) => ({ role: "user", content })) };
}
