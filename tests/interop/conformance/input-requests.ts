// The input requests that the upstream sends to a client.
import {
  type ElicitRequestFormParams,
  type InputRequest,
  inputRequired,
} from "@modelcontextprotocol/server";

type Fields = ElicitRequestFormParams["requestedSchema"]["properties"];

const STRING = { type: "string" } as const;
const OPTIONS = ["option1", "option2", "option3"];
const TITLED_OPTIONS = [1, 2, 3].map((number) => ({
  const: `value${number}`,
  title: `Value ${number}`,
}));

export const NAME = createFormRequest({ name: STRING });
export const COLOR = createFormRequest({ color: STRING });
export const CONTEXT = createFormRequest({ context: STRING });
export const CONFIRMATION = createFormRequest({ ok: { type: "boolean" } });
export const ROOTS = inputRequired.listRoots();
export const SAMPLE = createSamplingRequest("Name a city.");

export const DEFAULTS = createFormRequest({
  name: { ...STRING, default: "John Doe" },
  age: { type: "integer", default: 30 },
  score: { type: "number", default: 95.5 },
  status: { ...STRING, enum: ["active", "inactive", "pending"], default: "active" },
  verified: { type: "boolean", default: true },
});

export const ENUMS = createFormRequest({
  untitledSingle: { ...STRING, enum: OPTIONS },
  titledSingle: { ...STRING, oneOf: TITLED_OPTIONS },
  legacyEnum: { ...STRING, enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
  untitledMulti: { type: "array", items: { ...STRING, enum: OPTIONS } },
  titledMulti: { type: "array", items: { anyOf: TITLED_OPTIONS } },
});

export function createAccountRequest(message: string): InputRequest {
  return createFormRequest({ username: STRING, email: STRING }, message);
}

export function createSamplingRequest(text: string): InputRequest {
  const content = { type: "text", text } as const;
  return inputRequired.createMessage({ messages: [{ role: "user", content }], maxTokens: 100 });
}

function createFormRequest(properties: Fields, message = "Fill this in."): InputRequest {
  const required = Object.keys(properties);
  return inputRequired.elicit({
    message,
    requestedSchema: { type: "object", properties, required },
  });
}
