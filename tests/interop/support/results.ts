// Accessors for gateway results.
import assert from "node:assert/strict";
import type { CallToolResult, ListToolsResult } from "@modelcontextprotocol/client";

/** The fields of `_meta.governed` that the tests read. */
interface GovernedMetadata {
  principal: { id: string; subject?: string; onBehalfOf?: string };
  receipt?: { chain: string };
}

export function getGovernedMetadata(message: {
  _meta?: Record<string, unknown>;
}): GovernedMetadata {
  const metadata = message._meta?.governed;
  assert.ok(metadata, `no _meta.governed in ${JSON.stringify(message)}`);
  return metadata as GovernedMetadata;
}

/** A result without the two fields that a gateway may change. */
export function getPayload({ _meta, resultType: _, ...rest }: CallToolResult): object {
  return rest;
}

/** The JSON in a result's first text block. */
export function parseTextContent({ content: [first] }: CallToolResult): Record<string, unknown> {
  assert.equal(first?.type, "text");
  return JSON.parse(first.text);
}

export function getToolNames({ tools }: ListToolsResult): string[] {
  return tools.map((tool) => tool.name);
}
