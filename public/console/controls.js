// Buttons and forms. Each displays its progress, result and error inline.

import { createElement, setChildren } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./dom.js").Attributes} Attributes */
/** @typedef {Promise<unknown>} ActionResult A resolved string or node is displayed. */

/** @param {unknown} error */
export function renderError(error) {
  const text = error instanceof Error ? error.message : String(error);
  const sentence = text.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/([^.])$/, "$1.");
  const segments = sentence
    .split("`")
    .map((part, index) => (index % 2 ? createElement("code", null, part) : part));
  return createElement("p", { class: "error-message", role: "alert" }, segments);
}

/**
 * @param {string} label
 * @param {() => ActionResult} handler
 * @param {{ className?: string, confirmation?: string }} [options]
 *   `confirmation` is a prompt that the user must accept first.
 */
export function renderAction(label, handler, { className, confirmation } = {}) {
  const button = createElement("button", { type: "button", class: className }, label);
  const statusElement = createElement("div", { role: "status" });
  button.addEventListener(
    "click",
    () => (!confirmation || confirm(confirmation)) && runAction(button, statusElement, handler),
  );
  return createElement("div", { class: "action" }, button, statusElement);
}

/**
 * @param {Node[]} fields
 * @param {string} label
 * @param {(getValue: (name: string) => string, form: HTMLFormElement) => ActionResult} handler
 * @param {string} [className]
 */
export function renderForm(fields, label, handler, className = "primary") {
  const button = createElement("button", { class: className }, label);
  const statusElement = createElement("div", { role: "status" });
  const element = createElement(
    "form",
    null,
    createElement("div", { class: "fields" }, fields, button),
    statusElement,
  );
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(element);
    runAction(button, statusElement, () =>
      handler((name) => String(data.get(name) ?? ""), element),
    );
  });
  return element;
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export function renderInput(label, name, attributes) {
  return renderField(
    label,
    createElement("input", {
      name,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      ...attributes,
    }),
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {[value: string, label: string][]} options
 */
export function renderSelect(label, name, options) {
  const optionElements = options.map(([value, text]) =>
    Object.assign(createElement("option", null, text), { value }),
  );
  return renderField(label, createElement("select", { name }, optionElements));
}

/**
 * @param {string} label
 * @param {Node} control
 */
export function renderField(label, control) {
  return createElement("label", null, createElement("span", null, label), control);
}

/**
 * Uses `aria-disabled` because `disabled` would remove keyboard focus from `button`.
 * @param {HTMLButtonElement} button
 * @param {Element} statusElement
 * @param {() => ActionResult} handler
 */
async function runAction(button, statusElement, handler) {
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  setChildren(statusElement);
  const result = await handler().catch(renderError);
  setChildren(statusElement, (typeof result === "string" || result instanceof Node) && result);
  button.ariaDisabled = null;
}
