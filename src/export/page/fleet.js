// Keeps the fleet page up to date. It fetches the page again every few seconds, and changes only what differs, so that the
// reader keeps the focus, the scroll position and any selected text.

import { h, patch } from "./dom.js";

/** @import { Child } from "./dom.js" */

const REFRESH_MS = 3000;
const TIMEOUT_MS = 30_000;

/** An element is told from its siblings by its id, or else by its first class. @type {(node: Node) => Child} */
function viewOf(node) {
  if (!(node instanceof Element)) return node.nodeValue;
  const attributes = Object.fromEntries([...node.attributes].map(({ name, value }) => [name, value]));
  return h(node.localName, { ...attributes, key: node.id || node.classList[0] }, [...node.childNodes].map(viewOf));
}

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @param {Element} content */
const show = (content) => patch(main, [...content.childNodes].map(viewOf));

async function fetchContent() {
  const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
}

async function refresh() {
  const content = await fetchContent().catch(() => null);
  if (content) show(content);
  document.getElementById("stale")?.toggleAttribute("hidden", content !== null);
  setTimeout(refresh, REFRESH_MS);
}

// A patch keeps only the elements that an earlier patch has made.
show(main);
setTimeout(refresh, REFRESH_MS);
