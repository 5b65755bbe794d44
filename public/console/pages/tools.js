// Tools page: token costs, upstream health and each principal's permissions.

import { encodePath, requestJson } from "../api.js";
import { renderBarChart } from "../charts.js";
import { renderAction, renderField, renderForm, renderInput, renderSelect } from "../controls.js";
import { createElement, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import {
  renderAsync,
  renderBadge,
  renderCode,
  renderDefinitionList,
  renderEmptyState,
  renderHint,
  renderPanel,
  renderTable,
} from "../widgets.js";

/** @typedef {{ name: string, server: string, tokens: number, oversized: boolean }} Tool */
/** @typedef {{ server: string, tokens: number, toolCount: number, flagged: boolean, tools: Tool[] }} Server */
/** @typedef {{ name: string, status: string, tools: number, latencyMs: number, error?: string, drift: Record<string, string[]> | null }} Upstream */
/**
 * @template T
 * @typedef {import("../widgets.js").Column<T>} Column
 */

const MAX_ROWS = 15;

/** @param {import("../api.js").PageContext} context */
export async function render({ session }) {
  /** @type {{ servers: Server[], thresholds: { toolTokens: number } }} */
  const { servers: allServers, thresholds } = await requestJson("v1/context/packs");
  // Outside demo mode, hide the built-in oversized sample, which would dominate the ranking.
  const servers = allServers.filter(
    ({ server }) => session.demo || server !== "synthetic.oversized",
  );
  const isAdmin = session.roles.includes("admin");
  const tools = servers.flatMap((server) => server.tools);
  return [
    createElement(
      "p",
      { class: "lead" },
      `Listing all ${formatCount(tools.length)} tools would cost a model ${formatCount(tools.reduce((sum, tool) => sum + tool.tokens, 0))} tokens on every turn. An agent is listed only those that it needs.`,
    ),
    renderPanel("Tokens by server", renderTokensByServer(servers)),
    renderPanel(
      "Tokens by tool",
      renderHint(`A tool is oversized from ${formatCount(thresholds.toolTokens)} tokens.`),
      renderTokensByTool(tools),
    ),
    isAdmin && renderPanel("Upstream health", renderUpstreamHealth()),
    isAdmin && renderPanel("As a principal", renderAsync(renderPrincipalView)),
  ];
}

/**
 * Renders the `MAX_ROWS` items with the most tokens, each with a bar chart.
 * @template {{ tokens: number }} T
 * @param {string} name
 * @param {Column<T>[]} columns
 * @param {T[]} items
 */
function renderRanking(name, columns, items) {
  const rows = items.toSorted((left, right) => right.tokens - left.tokens).slice(0, MAX_ROWS);
  /** @type {Column<T>[]} */
  const costColumns = [
    ["Tokens", (row) => formatCount(row.tokens), "numeric"],
    ["Against the dearest", (row) => renderBarChart([row.tokens], rows[0]?.tokens ?? 0), "chart"],
  ];
  return [
    renderTable(name, [...columns, ...costColumns], rows),
    items.length > MAX_ROWS &&
      renderHint(`The dearest ${MAX_ROWS} of ${formatCount(items.length)}.`),
  ];
}

/** @param {Server[]} servers */
function renderTokensByServer(servers) {
  /** @type {Column<Server>[]} */
  const columns = [
    [
      "Server",
      ({ server, flagged }) => [server, " ", flagged && renderBadge("oversized", "Flagged")],
    ],
    ["Tools", ({ toolCount }) => formatCount(toolCount), "numeric"],
  ];
  return renderRanking("Tokens by server", columns, servers);
}

/** @type {Column<Tool>[]} */
const TOOL_COLUMNS = [
  ["Tool", ({ name, oversized }) => [renderCode(name), " ", oversized && renderBadge("oversized")]],
  ["Server", ({ server }) => server],
];

/** @param {Tool[]} tools */
function renderTokensByTool(tools) {
  const search = renderInput("Find a tool or a server", "search", { type: "search" });
  const list = createElement("div");
  const updateList = () => {
    const query = search.querySelector("input")?.value.trim().toLowerCase() ?? "";
    const matches = tools.filter(({ name, server }) =>
      `${name} ${server}`.toLowerCase().includes(query),
    );
    setChildren(
      list,
      matches.length
        ? renderRanking("Tokens by tool", TOOL_COLUMNS, matches)
        : renderHint("No tool has such a name."),
    );
  };
  search.addEventListener("input", updateList);
  updateList();
  return [createElement("div", { class: "fields" }, search), list];
}

function renderUpstreamHealth() {
  const formatDrift = (/** @type {Upstream} */ { drift }) =>
    Object.entries(drift ?? {})
      .filter(([, names]) => names.length)
      .map(
        ([kind, names]) =>
          `${kind}: ${names.slice(0, 10).join(", ")}${names.length > 10 ? "…" : ""}`,
      )
      .join("; ");
  /** @type {Column<Upstream>[]} */
  const columns = [
    ["Server", ({ name }) => name],
    ["Status", ({ status }) => renderBadge(status, status === "ok" ? "Healthy" : undefined)],
    ["Pinned tools", ({ tools }) => formatCount(tools), "numeric"],
    ["Answered in", ({ latencyMs }) => `${formatCount(latencyMs)} ms`, "numeric"],
    [
      "Detail",
      (server) =>
        server.error ??
        (formatDrift(server) && [
          formatDrift(server),
          ". Review it with ",
          renderCode("governed-mcp lock"),
        ]),
    ],
  ];
  const list = renderAsync(async () => {
    /** @type {{ upstreams: Upstream[] }} */
    const { upstreams } = await requestJson("v1/upstreams");
    if (upstreams.length)
      return [
        renderTable("Upstream health", columns, upstreams),
        renderAction("Check again", list.reload),
      ];
    return renderEmptyState(
      "No server is configured",
      "Add one to ",
      renderCode("mcpServers"),
      " in the config, then run ",
      renderCode("governed-mcp lock"),
      ".",
    );
  });
  return list;
}

async function renderPrincipalView() {
  /** @type {{ principals: { id: string }[] }} */
  const { principals } = await requestJson("v1/principals");
  const principalSelect = renderSelect(
    "Principal",
    "principal",
    principals.map(({ id }) => [id, id]),
  );
  const getPrincipalId = () => principalSelect.querySelector("select")?.value ?? "";
  const list = renderAsync(async () => {
    /** @type {{ taxes: Tool[], tokens: number, fullAllowlistTokens: number }} */
    const { taxes, tokens, fullAllowlistTokens } = await requestJson(
      encodePath`v1/principals/${getPrincipalId()}/tools`,
    );
    const costHint = renderHint(
      `Its default list has ${formatCount(taxes.length)} tools and costs ${formatCount(tokens)} tokens. All that it may use would cost ${formatCount(fullAllowlistTokens)}.`,
    );
    return [costHint, ...renderRanking("Its default list", TOOL_COLUMNS, taxes)];
  });
  principalSelect.addEventListener("change", list.reload);

  const fields = [
    renderInput("Tool", "name", { required: true, placeholder: "echo_ping" }),
    renderField(
      "Arguments, as JSON",
      createElement("textarea", { name: "arguments", rows: 1, spellcheck: "false" }, "{}"),
    ),
  ];
  const dryRunForm = renderForm(fields, "Dry run", async (getValue) => {
    const rawArguments = getValue("arguments").trim() || "{}";
    // Parse only to validate. The raw text is sent, so that no number is rounded.
    JSON.parse(rawArguments);
    const body = `{"name":${JSON.stringify(getValue("name").trim())},"arguments":${rawArguments}}`;
    /** @type {{ status: string, rule: string, policy?: string, message?: string, errors?: { path: string, message: string }[] }} */
    const { status, rule, policy, message, errors } = await requestJson(
      encodePath`v1/principals/${getPrincipalId()}/simulate`,
      { body },
    );
    return renderDefinitionList([
      ["Outcome", renderBadge(status)],
      ["Decided by", [rule, policy && `, ${policy}`]],
      ["Why", message],
      ["Errors", errors?.map((error) => `${error.path} ${error.message}`).join("; ")],
    ]);
  });
  return [
    createElement("div", { class: "fields" }, principalSelect),
    list,
    createElement("h3", null, "Try a call, without running it"),
    dryRunForm,
  ];
}
