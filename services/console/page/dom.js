/** @import { State } from "./types.js" */

/** @typedef {Node | string | null | false} Child */

/**
 * Strings become text nodes, so nothing that a device sends can become markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 */
export function byId(id, kind) {
  const node = document.getElementById(id);
  if (!(node instanceof (kind ?? HTMLElement))) throw new Error(`the page lacks #${id}`);
  return /** @type {Kind} */ (node);
}

/** @param {State} state */
export const symbol = (state) => element("i", { class: "symbol", "data-state": state });

/**
 * Replaces only the children that differ, so that polling disturbs no focus, click or selection.
 * @param {HTMLElement} parent
 * @param {(HTMLElement | null | false)[]} children
 */
export function patch(parent, children) {
  const focused = parent.querySelector(":scope > [data-key]:focus-within");
  const place = focused ? [...parent.children].indexOf(focused) : 0;
  const present = new Map([...parent.children].map((node) => [node.outerHTML, node]));
  const wanted = children
    .filter((node) => node instanceof HTMLElement)
    .map((node) => {
      const same = present.get(node.outerHTML);
      present.delete(node.outerHTML);
      return same ?? node;
    });
  for (const node of [...parent.children]) if (!wanted.includes(node)) node.remove();
  wanted.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
  if (focused && !focused.matches(":focus-within")) {
    const key = focused.getAttribute("data-key");
    const heir = wanted.find((node) => node.getAttribute("data-key") === key) ?? wanted[place];
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  }
}
