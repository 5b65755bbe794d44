// Records a server's responses to a fixture's steps, without hop-specific fields.
import assert from "node:assert/strict";
import { type Client, fromJsonSchema, SERVER_INFO_META_KEY } from "@modelcontextprotocol/client";
import type { Arguments } from "../support/clients.ts";
import type { ServerFixture, Step } from "./fixture.ts";

/** The SDK's own schemas would drop the fields that they do not know. */
const ANY_OBJECT = fromJsonSchema<Arguments>({ type: "object" });
const PROGRESS_TOKEN = "fidelity";
const GATEWAY_TOOL = /^context_/;

export interface Exchange {
  result: Arguments;
  progress: Arguments[];
}

/** `prefix` is the server's prefix for tool and prompt names. */
export async function recordTranscript(
  client: Client,
  { steps, reset, volatile }: ServerFixture,
  prefix = "",
): Promise<Exchange[]> {
  await reset?.();
  const transcript = [];
  for (const step of steps) {
    const json = JSON.stringify(await runStep(client, step, prefix));
    transcript.push(JSON.parse(volatile ? json.replace(volatile, "…") : json));
  }
  return transcript;
}

/** Detects transcripts that are equal only because both requests failed. */
export function checkOutcome(step: Step, { result, progress }: Exchange): void {
  assert.equal(result.isError ?? false, step.expectsError ?? false, JSON.stringify(result));
  assert.equal(progress.length, step.progress ?? 0);
}

async function runStep(client: Client, step: Step, prefix: string): Promise<Exchange> {
  const progress: Arguments[] = [];
  client.setNotificationHandler("notifications/progress", { params: ANY_OBJECT }, (params) => {
    progress.push(removeHopFields(params));
  });
  const params = {
    ...addPrefix(step.params, prefix),
    ...(step.progress && { _meta: { progressToken: PROGRESS_TOKEN } }),
  };
  const result = await client.request({ method: step.method, params }, ANY_OBJECT).then(
    (rawResult) => removePrefix(removeHopFields(rawResult), prefix),
    (error: Error) => assert.fail(`${step.method} ${JSON.stringify(params)}: ${error}`),
  );
  return { result, progress };
}

function addPrefix(params: Arguments, prefix: string): Arguments {
  const { name, ref } = params as { name?: string; ref?: Arguments };
  return {
    ...params,
    ...(name && { name: prefix + name }),
    ...(ref && { ref: addPrefix(ref, prefix) }),
  };
}

/** Keys tools and prompts by their bare names, so that a diff shows which one changed. */
function removePrefix(result: Arguments, prefix: string): Arguments {
  const indexByName = (entries: { name: string }[]) => {
    const relayed = entries.filter(({ name }) => !GATEWAY_TOOL.test(name));
    const definitions = relayed.map(({ name, ...definition }) => {
      assert.ok(name.startsWith(prefix), `${name} lacks the prefix ${prefix}`);
      return [name.slice(prefix.length), definition] as const;
    });
    const names = definitions.map(([name]) => name);
    return { names, definitions: Object.fromEntries(definitions) };
  };
  const { tools, prompts } = result as Record<string, { name: string }[] | undefined>;
  return {
    ...result,
    ...(tools && { tools: indexByName(tools) }),
    ...(prompts && { prompts: indexByName(prompts) }),
  };
}

/** Also removes cache hints: the gateway replaces them because its results depend on the caller. */
function removeHopFields({ _meta = {}, ...fields }: Arguments): Arguments {
  return {
    ...omitKeys(fields, ["resultType", "ttlMs", "cacheScope"]),
    _meta: omitKeys(_meta as Arguments, ["governed", SERVER_INFO_META_KEY]),
  };
}

function omitKeys(object: Arguments, keys: string[]): Arguments {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
}
