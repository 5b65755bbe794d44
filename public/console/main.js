// Hash router. Each page module is imported on first navigation.

import { requestJson, SESSION_CHANGED } from "./api.js";
import { renderAction, renderError } from "./controls.js";
import { createElement, setChildren } from "./dom.js";
import { renderSignIn } from "./sign-in.js";
import { renderEmptyState, renderStoreRequired } from "./widgets.js";

/** @typedef {import("./api.js").Session} Session */
/** @typedef {import("./dom.js").Child} Child */
/**
 * @typedef {object} Page
 * @property {string} path
 * @property {string} title
 * @property {string[]} [roles] Any one grants access. An empty list allows any signed-in user.
 * @property {string} [storeFeatures] The features of the page that require a store.
 * @property {() => Promise<{ render: (context: import("./api.js").PageContext) => Child | Promise<Child> }>} load
 */

const ANY_ROLE = ["admin", "approver", "auditor"];
/** @type {Page} */
const HOME = { path: "", title: "Overview", load: () => import("./pages/home.js") };
/** @type {Page[]} */
const PAGES = [
  HOME,
  {
    path: "inbox",
    title: "Inbox",
    roles: ["approver", "auditor"],
    storeFeatures: "approvals, reviews and countersignatures",
    load: () => import("./pages/inbox.js"),
  },
  {
    path: "activity",
    title: "Activity",
    roles: ["auditor"],
    storeFeatures:
      "a ledger that you can search, verify and export; until then records go to the platform's log",
    load: () => import("./pages/activity.js"),
  },
  { path: "tools", title: "Tools", roles: [], load: () => import("./pages/tools.js") },
  {
    path: "spend",
    title: "Spend",
    roles: ANY_ROLE,
    storeFeatures: "mandates and proposals, without which no agent can spend",
    load: () => import("./pages/spend.js"),
  },
  {
    path: "evidence",
    title: "Evidence",
    roles: ANY_ROLE,
    storeFeatures: "claims and sealed packs",
    load: () => import("./pages/evidence.js"),
  },
  {
    path: "access",
    title: "Access",
    roles: ["admin"],
    storeFeatures: "machine identities, OAuth grants, the vault and the emergency stop",
    load: () => import("./pages/access.js"),
  },
];

/** @param {string} selector */
const getElement = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
let navigationController = new AbortController();

/** @param {Event} [event] */
async function showCurrentPage(event) {
  navigationController.abort();
  navigationController = new AbortController();
  const { signal } = navigationController;
  const [, path = "", id = ""] = location.hash.split("/");
  const page = PAGES.find((candidate) => candidate.path === path) ?? HOME;
  const content = await renderPage(page, id, signal).catch(renderError);
  if (signal.aborted) return;

  document.title = `${page.title} · Governed MCP Gateway`;
  const heading = createElement(
    "h1",
    { tabindex: -1 },
    page === HOME ? "Governed MCP Gateway" : page.title,
  );
  setChildren(getElement("main"), heading, content);
  // Moves screen readers to the start of the new page.
  if (event) heading.focus();
}

/**
 * @param {Page} page
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function renderPage(page, id, signal) {
  /** @type {Session} */
  const session = await requestJson("oauth/session");
  signal.throwIfAborted();
  updateHeader(page, session);
  if (page.roles && !session.principal) return renderSignIn(session);
  if (!canAccess(page, session)) {
    return renderEmptyState(
      "This page is not for your roles",
      `It takes the role ${page.roles?.join(" or ")}. The operator sets roles in the config.`,
    );
  }
  if (page.storeFeatures && !session.hasStore) return renderStoreRequired(page.storeFeatures);
  return (await page.load()).render({ session, id, signal });
}

/**
 * @param {Page} page
 * @param {Session} session
 */
function canAccess({ roles }, session) {
  return (
    !roles ||
    (session.principal &&
      (roles.length === 0 || roles.some((role) => session.roles.includes(role))))
  );
}

/**
 * @param {Page} currentPage
 * @param {Session} session
 */
function updateHeader(currentPage, session) {
  const renderLink = (/** @type {Page} */ page) =>
    createElement(
      "a",
      { href: `#/${page.path}`, "aria-current": page === currentPage && "page" },
      page.title,
    );
  const { principal } = session;
  setChildren(
    getElement("nav"),
    principal && PAGES.filter((page) => canAccess(page, session)).map(renderLink),
  );
  const signOut = async () => {
    await requestJson("oauth/session", { method: "DELETE" });
    dispatchEvent(new Event(SESSION_CHANGED));
  };
  setChildren(
    getElement(".account"),
    principal && [
      createElement("span", null, principal.subject ?? principal.displayName),
      renderAction("Sign out", signOut, { className: "plain" }),
    ],
  );
}

addEventListener("hashchange", showCurrentPage);
addEventListener(SESSION_CHANGED, showCurrentPage);
showCurrentPage();
