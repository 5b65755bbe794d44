// All DOM construction goes through this module. Strings are inserted as text, never as markup.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/** Matches invisible characters and bidirectional control characters. */
const HIDDEN_CHARACTER =
  /((?![ \n])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
/** Above this count in one string, hidden characters are escaped without `<mark>` elements. */
const MAX_MARKS = 500;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | null} [attributes]
 * @param {Child[]} children
 */
export function createElement(tag, attributes, ...children) {
  return setChildren(setAttributes(document.createElement(tag), attributes), ...children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function createSvgElement(tag, attributes, ...children) {
  return setChildren(
    setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes),
    ...children,
  );
}

/**
 * Replaces the children of `element`.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function setChildren(element, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat()) {
    if (child instanceof Node) content.append(child);
    else if (child || child === 0) content.append(...escapeHiddenCharacters(String(child)));
  }
  element.replaceChildren(content);
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | null} [attributes]
 */
function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value || value === 0) element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/** @param {string} text */
function escapeHiddenCharacters(text) {
  const parts = text.split(HIDDEN_CHARACTER).map((part, index) => {
    const codePoint = part.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return index % 2 === 0 ? part : `⟨U+${codePoint}⟩`;
  });
  if (parts.length > 2 * MAX_MARKS) return [parts.join("")];
  return parts.map((part, index) =>
    index % 2 === 0 ? part : createElement("mark", { title: "A hidden character" }, part),
  );
}
