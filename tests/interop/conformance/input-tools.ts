// Tools that require client input. In a 2025 session the SDK sends server-to-client requests.
import { randomBytes } from "node:crypto";
import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  createRequestStateCodec,
  type InputRequests,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  type McpServer,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { createStringSchema, createTextResult } from "./content.ts";
import * as requestFixtures from "./input-requests.ts";

type Outcome = CallToolResult | InputRequiredResult;

/** Signs the index of the current input round. */
export const ROUND_CODEC = createRequestStateCodec<number>({ key: randomBytes(32) });

const ONE_ROUND: Record<string, InputRequests> = {
  test_elicitation_sep1034_defaults: { form: requestFixtures.DEFAULTS },
  test_elicitation_sep1330_enums: { form: requestFixtures.ENUMS },
  test_streaming_elicitation: { user_name: requestFixtures.NAME },
  test_missing_capability: { sample: requestFixtures.SAMPLE },
  test_input_required_result_elicitation: { user_name: requestFixtures.NAME },
  test_input_required_result_sampling: { capital_question: requestFixtures.SAMPLE },
  test_input_required_result_list_roots: { client_roots: requestFixtures.ROOTS },
};

const SIGNED_ROUNDS: Record<string, InputRequests[]> = {
  test_input_required_result_request_state: [{ confirm: requestFixtures.CONFIRMATION }],
  test_input_required_result_tampered_state: [{ confirm: requestFixtures.CONFIRMATION }],
  test_input_required_result_multiple_inputs: [
    {
      user_name: requestFixtures.NAME,
      greeting: requestFixtures.SAMPLE,
      client_roots: requestFixtures.ROOTS,
    },
  ],
  test_input_required_result_multi_round: [
    { step1: requestFixtures.NAME },
    { step2: requestFixtures.COLOR },
  ],
};

export function addInputTools(server: McpServer): void {
  const description = "Requests client input and returns the responses.";
  for (const [name, requests] of Object.entries(ONE_ROUND)) {
    server.registerTool(name, { description }, (call) => requestInput(call, requests));
  }
  for (const [name, rounds] of Object.entries(SIGNED_ROUNDS)) {
    server.registerTool(name, { description }, (call) => requestInputInRounds(call, rounds));
  }
  server.registerTool(
    "test_input_required_result_capabilities",
    { description },
    requestSupportedInput,
  );
  server.registerTool(
    "test_sampling",
    { description, inputSchema: createStringSchema("prompt") },
    ({ prompt }, call) =>
      requestInput(call, { sample: requestFixtures.createSamplingRequest(prompt) }),
  );
  server.registerTool(
    "test_elicitation",
    { description, inputSchema: createStringSchema("message") },
    ({ message }, call) =>
      requestInput(call, { form: requestFixtures.createAccountRequest(message) }),
  );
}

export function hasAllResponses({ mcpReq }: ServerContext, requests: InputRequests): boolean {
  return Object.keys(requests).every(
    (key) => inputResponse(mcpReq.inputResponses, key).kind !== "missing",
  );
}

function requestInput(call: ServerContext, inputRequests: InputRequests): Outcome {
  if (!hasAllResponses(call, inputRequests)) return inputRequired({ inputRequests });
  return createTextResult(JSON.stringify(call.mcpReq.inputResponses));
}

async function requestInputInRounds(
  call: ServerContext,
  rounds: InputRequests[],
): Promise<Outcome> {
  const currentRound = call.mcpReq.requestState<number>();
  const nextRound =
    currentRound === undefined
      ? 0
      : currentRound + Number(hasAllResponses(call, rounds[currentRound] ?? {}));
  const inputRequests = rounds[nextRound];
  if (inputRequests)
    return inputRequired({ inputRequests, requestState: await ROUND_CODEC.mint(nextRound) });
  return createTextResult(`state-ok ${JSON.stringify(call.mcpReq.inputResponses)}`);
}

function requestSupportedInput(call: ServerContext): Outcome {
  const envelope: Record<string, ClientCapabilities | undefined> = call.mcpReq.envelope ?? {};
  const declared = envelope[CLIENT_CAPABILITIES_META_KEY];
  return requestInput(call, {
    ...(declared?.elicitation && { user_name: requestFixtures.NAME }),
    ...(declared?.sampling && { sample: requestFixtures.SAMPLE }),
    ...(declared?.roots && { client_roots: requestFixtures.ROOTS }),
  });
}
