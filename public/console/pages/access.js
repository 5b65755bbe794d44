// Access page: suspensions, identities, OAuth grants, upstream connections and the vault.

import { encodePath, requestJson } from "../api.js";
import { renderAction, renderForm, renderInput, renderSelect } from "../controls.js";
import { createElement } from "../dom.js";
import { formatTime } from "../format.js";
import {
  renderBadge,
  renderCode,
  renderEmptyState,
  renderHint,
  renderPaginatedTable,
  renderPanel,
  renderSnippet,
} from "../widgets.js";

/** @typedef {{ expiresAt: string | null, revokedAt: string | null }} CredentialLifetime */
/**
 * @template T
 * @typedef {import("../widgets.js").Column<T>} Column
 */

const SUSPENSION_TARGETS = /** @type {const} */ (["principal", "subject", "server", "tool"]);

export function render() {
  return [
    renderSuspensions(),
    renderIdentities(),
    renderGrants(),
    renderConnections(),
    renderVault(),
  ];
}

/**
 * Renders a button that sends DELETE to `path` after the user confirms.
 * @param {string} label
 * @param {string} confirmation
 * @param {string} path
 * @param {{ reload: () => Promise<void> }} list
 */
function renderDeleteButton(label, confirmation, path, list) {
  return renderAction(label, () => requestJson(path, { method: "DELETE" }).then(list.reload), {
    className: "danger",
    confirmation,
  });
}

/**
 * @param {CredentialLifetime} credential
 * @param {() => Node} renderRevokeButton
 */
function renderCredentialState({ expiresAt, revokedAt }, renderRevokeButton) {
  const state = revokedAt
    ? "revoked"
    : expiresAt && Date.parse(expiresAt) < Date.now()
      ? "expired"
      : "active";
  return createElement(
    "div",
    { class: "badges" },
    renderBadge(state),
    state === "active" && renderRevokeButton(),
  );
}

function renderSuspensions() {
  /** @type {Column<{ id: string, reason: string | null, createdAt: string, createdBy: string } & Partial<Record<(typeof SUSPENSION_TARGETS)[number], string>>>[]} */
  const columns = [
    [
      "Stopped",
      (row) =>
        SUSPENSION_TARGETS.flatMap((kind) =>
          row[kind] ? [`The ${kind} `, renderCode(row[kind])] : [],
        ),
    ],
    ["Reason", ({ reason }) => reason],
    ["Since", ({ createdAt, createdBy }) => `${formatTime(createdAt)} by ${createdBy}`],
    [
      "Undo",
      ({ id }) =>
        renderDeleteButton("Lift", "Lift this suspension?", encodePath`v1/suspensions/${id}`, list),
    ],
  ];
  const list = renderPaginatedTable(
    () => "v1/suspensions",
    "suspensions",
    columns,
    renderHint("Nothing is suspended."),
  );
  const kindSelect = renderSelect(
    "Kind",
    "kind",
    SUSPENSION_TARGETS.map((kind) => [kind, kind === "subject" ? "person" : kind]),
  );
  const suspendForm = renderForm(
    [kindSelect, renderInput("Name", "name", { required: true }), renderInput("Reason", "reason")],
    "Suspend",
    async (getValue, element) => {
      await requestJson("v1/suspensions", {
        body: {
          [getValue("kind")]: getValue("name").trim(),
          reason: getValue("reason").trim() || null,
        },
      });
      element.reset();
      await list.reload();
    },
    "danger",
  );
  return renderPanel(
    "Emergency stop",
    renderHint(
      "It holds on every instance: at once for anything with side effects, and within five seconds for reads.",
    ),
    suspendForm,
    list,
  );
}

function renderIdentities() {
  /** @type {Column<CredentialLifetime & { id: string, scopes: string[], createdAt: string }>[]} */
  const columns = [
    ["Identity", ({ id }) => id],
    ["Scopes", ({ scopes }) => scopes.join(", ")],
    ["Made", ({ createdAt }) => formatTime(createdAt), "time"],
    ["Expires", ({ expiresAt }) => formatTime(expiresAt) || "Never", "time"],
    [
      "State",
      (row) =>
        renderCredentialState(row, () =>
          renderDeleteButton(
            "Revoke",
            `Revoke ${row.id} for good?`,
            encodePath`v1/identities/${row.id}`,
            list,
          ),
        ),
    ],
  ];
  const list = renderPaginatedTable(
    () => "v1/identities",
    "identities",
    columns,
    renderEmptyState(
      "No identity has been minted",
      "Mint one to let in a new agent with no deployment. Those in the config are not listed here.",
    ),
  );
  const fields = [
    renderInput("Id", "id", { required: true, placeholder: "agt_ci" }),
    renderInput("Scopes", "scopes", { placeholder: "tools:echo" }),
    renderInput("Expires", "expires", { type: "date" }),
  ];
  const mintForm = renderForm(fields, "Mint", async (getValue, element) => {
    const scopes = getValue("scopes")
      .split(/[\s,]+/)
      .filter(Boolean);
    const expiresAt = getValue("expires")
      ? new Date(`${getValue("expires")}T23:59:59`).toISOString()
      : null;
    /** @type {{ id: string, key: string }} */
    const { id, key } = await requestJson("v1/identities", {
      body: { id: getValue("id").trim(), scopes, expiresAt },
    });
    element.reset();
    await list.reload();
    return createElement(
      "div",
      null,
      createElement(
        "p",
        { class: "notice" },
        `Copy the key of ${id} now. It is never shown again.`,
      ),
      renderSnippet(key),
    );
  });
  return renderPanel("Machine identities", list, mintForm);
}

function renderGrants() {
  /** @type {Column<CredentialLifetime & { id: string, clientName: string, redirectHost: string, principal: string, onBehalfOf: string, createdAt: string }>[]} */
  const columns = [
    ["Client", ({ clientName, redirectHost }) => [clientName, renderHint(redirectHost)]],
    ["Acts as", ({ principal }) => principal],
    ["For", ({ onBehalfOf }) => onBehalfOf],
    ["Since", ({ createdAt }) => formatTime(createdAt), "time"],
    [
      "State",
      (row) =>
        renderCredentialState(row, () =>
          renderDeleteButton(
            "Revoke",
            "Revoke this client's access?",
            encodePath`v1/grants/${row.id}`,
            list,
          ),
        ),
    ],
  ];
  const list = renderPaginatedTable(
    () => "v1/grants?limit=25",
    "grants",
    columns,
    renderEmptyState(
      "No client has connected by OAuth",
      "Add this gateway's URL to Claude.ai or ChatGPT as a connector, and it appears here.",
    ),
  );
  return renderPanel("OAuth grants", list);
}

function renderConnections() {
  /** @type {Column<{ id: string, server: string, person: string | null, connectedBy: string, connectedAt: string }>[]} */
  const columns = [
    ["Server", ({ server }) => server],
    ["Account of", ({ person }) => person ?? "The organisation"],
    ["Connected", ({ connectedAt, connectedBy }) => `${formatTime(connectedAt)} by ${connectedBy}`],
    [
      "Undo",
      ({ id, server }) =>
        renderDeleteButton(
          "Disconnect",
          `Forget this account at ${server}?`,
          encodePath`v1/connections/${id}`,
          list,
        ),
    ],
  ];
  const list = renderPaginatedTable(
    () => "v1/connections?limit=25",
    "connections",
    columns,
    renderEmptyState(
      "No upstream account is connected",
      "Give a server ",
      renderCode("oauth"),
      " in the config, then connect it here.",
    ),
  );
  const connectForm = renderForm(
    [renderInput("Server", "server", { required: true })],
    "Connect",
    async (getValue) => {
      /** @type {{ url: string }} */
      const { url } = await requestJson("v1/connections", {
        body: { server: getValue("server").trim() },
      });
      location.assign(url);
    },
    "",
  );
  return renderPanel("Upstream accounts", list, connectForm);
}

function renderVault() {
  /** @type {Column<{ name: string, version: number, updatedAt: string }>[]} */
  const columns = [
    ["Entry", ({ name }) => renderCode(name)],
    ["Version", ({ version }) => version, "numeric"],
    ["Changed", ({ updatedAt }) => formatTime(updatedAt), "time"],
    [
      "Undo",
      ({ name }) =>
        renderDeleteButton(
          "Delete",
          `Delete ${name}? A server that uses it stops working.`,
          encodePath`v1/credentials/${name}`,
          list,
        ),
    ],
  ];
  const list = renderPaginatedTable(
    () => "v1/credentials",
    "credentials",
    columns,
    renderEmptyState(
      "The vault is empty",
      "Store a secret, then name it in a server's headers as ",
      renderCode(`\${vault:name}`),
      ".",
    ),
  );
  const fields = [
    renderInput("Entry", "name", { required: true }),
    renderInput("Secret", "secret", {
      type: "password",
      required: true,
      autocomplete: "new-password",
    }),
  ];
  const storeForm = renderForm(fields, "Store", async (getValue, element) => {
    await requestJson("v1/credentials", {
      body: { name: getValue("name").trim(), secret: getValue("secret") },
    });
    element.reset();
    await list.reload();
  });
  return renderPanel(
    "Vault",
    list,
    storeForm,
    renderHint(
      "A secret is encrypted and never shown again. Storing under the same name replaces it.",
    ),
  );
}
