// Fetches the fleet page again every few seconds, and puts its content in place.

const REFRESH_MS = 3000;
const TIMEOUT_MS = 30_000;

async function refresh() {
  const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
  try {
    const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    stale.hidden = fresh !== null;
    const scrolled = [...document.querySelectorAll(".scroll")].map((it) => it.scrollLeft);
    if (fresh && getSelection()?.isCollapsed) document.querySelector("main")?.replaceWith(fresh);
    document.querySelectorAll(".scroll").forEach((it, index) => (it.scrollLeft = scrolled[index] ?? 0));
  } catch {
    stale.hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
