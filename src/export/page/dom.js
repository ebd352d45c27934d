// Views describe elements, and `patch` changes only what differs, so a refresh keeps focus, scroll, selected text and
// open sections. A string only ever becomes a text node or an attribute's value: nothing is parsed as HTML.

import { printable } from "./format.js";

/**
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes
 * @typedef {{tag: string, attributes: Attributes, children: (View | string)[]}} View
 * @typedef {View | string | false | null | undefined} Child
 */

/** @type {WeakMap<Node, View>} What each element was last made to show. */
const shown = new WeakMap();

/** @type {(children: (Child | Child[])[]) => (View | string)[]} */
const present = (children) =>
  children.flat().flatMap((child) => (child ? [typeof child === "string" ? printable(child) : child] : []));

/**
 * An element, such as `h("p.note", {}, "text")`. The attribute `key` tells it from its siblings when they move.
 * @param {string} selector A tag, then classes with a dot before each.
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 * @returns {View}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const all = classes.length ? { ...attributes, class: classes.join(" ") } : attributes;
  return { tag, attributes: all, children: present(children) };
}

/** @param {View | string | undefined} view */
const identity = (view) =>
  typeof view === "object" ? `${view.tag} ${view.attributes.key ?? view.attributes.id ?? ""}` : "";

/** @type {(parent: Element, view: View | string) => ChildNode} */
function create(parent, view) {
  if (typeof view === "string") return document.createTextNode(view);
  return document.createElementNS(view.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, view.tag);
}

/** @type {(node: Node, view: View | string) => void} */
function update(node, view) {
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
    return;
  }
  const element = /** @type {Element} */ (node);
  // Against the last view and not the element, so that what the reader has opened or typed stays.
  const before = shown.get(element)?.attributes ?? {};
  for (const name of Object.keys({ ...before, ...view.attributes })) {
    const value = view.attributes[name];
    // A box shows its value as a property, which the browser may also change, as it does on Back.
    if (name === "value" && Reflect.get(element, name) !== value) Reflect.set(element, name, value);
    if (name === "key" || name === "value" || value === before[name]) continue;
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (value == null || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
  shown.set(element, view);
  patch(element, view.children);
}

/**
 * Makes `children` the children of `parent`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes]) {
    const key = identity(shown.get(node));
    if (node instanceof Text || shown.has(node)) spare.set(key, [...(spare.get(key) ?? []), node]);
    else node.remove();
  }
  const nodes = present(children).map((view) => {
    const node = spare.get(identity(view))?.shift() ?? create(parent, view);
    update(node, view);
    return node;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving a node would take its focus, so the others go round it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
