// Operations on raw JSON text. `JSON.parse` would round large numbers and reorder keys, and an
// approver must see exactly what will be sent.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Maximum indentation depth, so that nesting cannot push a value out of the viewport. */
const MAX_INDENT = 8;

/**
 * Returns the raw text of each array item, or of an object's alternating keys and values.
 * @param {string} json
 */
export function splitJson(json) {
  const parts = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (depth === 1 && ",:]}".includes(token)) parts.push(json.slice(start, index).trim());
    if ("[{".includes(token)) depth += 1;
    if (depth === 1 && "[{,:".includes(token)) start = index + 1;
    if ("]}".includes(token)) depth -= 1;
  }
  return parts.filter(Boolean);
}

/**
 * @param {string} object
 * @param {string} key
 */
export function getJsonMember(object, key) {
  const parts = splitJson(object);
  const index = parts.findIndex((part, position) => position % 2 === 0 && part === `"${key}"`);
  return index < 0 ? undefined : parts[index + 1];
}

/** @param {string} json */
export function indentJson(json) {
  const tokens = json.match(TOKEN) ?? [];
  let depth = 0;
  const getLineBreak = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  const formattedTokens = tokens.map((token, index) => {
    if ("[{".includes(token)) {
      depth += 1;
      return "]}".includes(tokens[index + 1] ?? "?") ? token : token + getLineBreak();
    }
    if ("]}".includes(token)) {
      depth -= 1;
      return "[{".includes(tokens[index - 1] ?? "?") ? token : getLineBreak() + token;
    }
    return token === "," ? token + getLineBreak() : token === ":" ? ": " : token;
  });
  return formattedTokens.join("");
}
