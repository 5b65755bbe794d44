// Content blocks and schemas for the upstream's results.
import {
  type CallToolResult,
  type EmbeddedResource,
  fromJsonSchema,
  type ImageContent,
  type StandardSchemaWithJSON,
  type TextContent,
} from "@modelcontextprotocol/server";

/** One grey pixel. */
export const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==";
/** Two samples of silence. */
export const WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQIAAACAgA==";

export const IMAGE: ImageContent = { type: "image", mimeType: "image/png", data: PNG };

export function createTextContent(value: string): TextContent {
  return { type: "text", text: value };
}

export function createEmbeddedResource(uri: string): EmbeddedResource {
  return { type: "resource", resource: { uri, mimeType: "text/plain", text: `Inside ${uri}` } };
}

export function createTextResult(value: string): CallToolResult {
  return { content: [createTextContent(value)] };
}

/** A schema of required string arguments. */
export function createStringSchema<Name extends string>(
  ...names: Name[]
): StandardSchemaWithJSON<Record<Name, string>> {
  const properties = Object.fromEntries(names.map((name) => [name, { type: "string" } as const]));
  return fromJsonSchema<Record<Name, string>>({ type: "object", properties, required: names });
}
