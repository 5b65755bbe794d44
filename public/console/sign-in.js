// Exchanges a user's key for a session cookie. The key is not stored.

import { requestJson, SESSION_CHANGED, withQuery } from "./api.js";
import { renderAction, renderForm, renderInput } from "./controls.js";
import { createElement } from "./dom.js";
import { renderCode, renderHint, renderPanel } from "./widgets.js";

/** @param {import("./api.js").Session} session */
export function renderSignIn({ demo, hasProvider }) {
  const signIn = async (/** @type {string} */ key) => {
    await requestJson("oauth/session", { body: { key } });
    dispatchEvent(new Event(SESSION_CHANGED));
  };
  if (demo) {
    return renderPanel(
      "Sign in",
      renderHint("This is demo mode: its keys are public, and it reaches nothing real."),
      renderAction("Sign in as the demo controller", () => signIn(demo.humanKey), {
        className: "primary",
      }),
    );
  }
  const providerUrl = withQuery("oauth/provider", { next: `/${location.hash}` });
  const key = renderInput("Your key", "key", {
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  return renderPanel(
    "Sign in",
    hasProvider &&
      createElement(
        "a",
        { class: "button primary", href: providerUrl },
        "Sign in with your company",
      ),
    renderForm(
      [key],
      "Sign in",
      (getValue) => signIn(getValue("key")),
      hasProvider ? "" : "primary",
    ),
    renderHint(
      "A human's key, such as the one that ",
      renderCode("governed-mcp init"),
      " showed. A session lasts an hour.",
    ),
  );
}
