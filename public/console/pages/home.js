// Overview page: gateway status and client setup. It requires no session.

import { requestJson } from "../api.js";
import { renderSelect } from "../controls.js";
import { createElement, setChildren } from "../dom.js";
import { renderSignIn } from "../sign-in.js";
import {
  renderBadge,
  renderCode,
  renderDefinitionList,
  renderHint,
  renderPanel,
  renderSnippet,
} from "../widgets.js";

/** @type {Record<string, string>} */
const STORE_LABELS = {
  log: "The platform's log; set DATABASE_URL for approvals, spend and evidence",
  sqlite: "SQLite",
  postgres: "Postgres",
};

/** @param {import("../api.js").PageContext} context */
export async function render({ session }) {
  /** @type {[{ version: string, store: string, configDigest: string }, { id: string, fingerprint: string, publicKey: string }]} */
  const [health, identity] = await Promise.all([
    requestJson("health"),
    requestJson(".well-known/governed-mcp.json"),
  ]);
  const url = `${session.url ?? new URL(".", location.href).href.slice(0, -1)}/mcp`;
  const status = renderDefinitionList([
    ["Health", [renderBadge("ok", "Ready"), ` version ${health.version}`]],
    ["Endpoint", renderCode(url)],
    ["Ledger", STORE_LABELS[health.store]],
    ["Fingerprint", renderCode(identity.fingerprint)],
    ["Public key", renderCode(identity.publicKey)],
    ["Config", renderCode(health.configDigest)],
  ]);
  const { demo, principal } = session;
  return [
    createElement(
      "p",
      { class: "lead" },
      "This is an MCP endpoint in front of your tools. Every call carries a principal, risky ones wait for a person, spending stays within a mandate, and all of it goes on a ledger that an auditor can verify.",
    ),
    !principal && renderSignIn(session),
    principal && demo && (await import("./tour.js")).renderTour(session, demo.agentKey),
    renderPanel("Connect a client", renderClientSetup(url, demo?.agentKey ?? "YOUR_AGENT_KEY")),
    renderPanel("This gateway", status),
  ];
}

/**
 * @param {string} url
 * @param {string} key
 */
function renderClientSetup(url, key) {
  const headers = { Authorization: `Bearer ${key}` };
  const formatJson = (/** @type {object} */ value) => JSON.stringify(value, null, 2);
  const bridge = {
    command: "governed-mcp",
    args: ["stdio", "--remote", url],
    env: { GATEWAY_AGENT_KEY: key },
  };
  const listRequest = '{"jsonrpc":"2.0","id":1,"method":"tools/list"}';
  /** @type {Record<string, [where: string, text: string]>} */
  const setupByClient = {
    "Claude Code": [
      "Run this in a terminal.",
      `claude mcp add --transport http governed ${url} --header "Authorization: Bearer ${key}"`,
    ],
    "Claude.ai or ChatGPT": [
      "Add a custom connector with this URL, which must be public. You will be asked to sign in here.",
      url,
    ],
    "Claude Desktop": [
      "Put this in claude_desktop_config.json.",
      formatJson({ mcpServers: { governed: bridge } }),
    ],
    Cursor: [
      "Put this in .cursor/mcp.json.",
      formatJson({ mcpServers: { governed: { url, headers } } }),
    ],
    "VS Code": [
      "Put this in .vscode/mcp.json.",
      formatJson({ servers: { governed: { type: "http", url, headers } } }),
    ],
    curl: [
      "This lists the tools.",
      `curl ${url} -H 'Authorization: Bearer ${key}' --json '${listRequest}'`,
    ],
  };
  const clientSelect = renderSelect(
    "Client",
    "client",
    Object.keys(setupByClient).map((name) => [name, name]),
  );
  const setupElement = createElement("div");
  const updateSetup = () => {
    const [instructions = "", text = ""] =
      setupByClient[clientSelect.querySelector("select")?.value ?? ""] ?? [];
    setChildren(setupElement, renderHint(instructions), renderSnippet(text));
  };
  clientSelect.addEventListener("change", updateSetup);
  updateSetup();
  return [createElement("div", { class: "fields" }, clientSelect), setupElement];
}
