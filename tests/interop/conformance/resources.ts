// Resources and one template.
import { type McpServer, ResourceTemplate } from "@modelcontextprotocol/server";
import { PNG } from "./content.ts";

const FIXED_CONTENTS = {
  "static-text": { mimeType: "text/plain", text: "Words that stay." },
  "static-binary": { mimeType: "image/png", blob: PNG },
  "watched-resource": { mimeType: "text/plain", text: "Nothing happens here." },
};

export function addResources(server: McpServer): void {
  for (const [name, content] of Object.entries(FIXED_CONTENTS)) {
    const uri = `test://${name}`;
    const metadata = { description: "Never changes.", mimeType: content.mimeType };
    server.registerResource(name, uri, metadata, () => ({ contents: [{ uri, ...content }] }));
  }

  const mimeType = "application/json";
  server.registerResource(
    "by-id",
    new ResourceTemplate("test://template/{id}/data", { list: undefined }),
    { description: "Repeats the id in its URI.", mimeType },
    ({ href }, { id }) => ({ contents: [{ uri: href, mimeType, text: JSON.stringify({ id }) }] }),
  );

  // No resource changes, so there is never an update to send.
  server.server.setRequestHandler("resources/subscribe", () => ({}));
  server.server.setRequestHandler("resources/unsubscribe", () => ({}));
}
