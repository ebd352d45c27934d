// Headless Chromium. Every visit is held to the same rules: no error, no dialog, no request to another origin.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { PATIENCE } from "./daemon.js";

/**
 * @import { Browser, BrowserContextOptions, Page } from "playwright-core"
 * @import { Snapshot } from "../../../src/export/page/api.js"
 */

export function launch() {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find(existsSync);
  assert.ok(executablePath, "there is no chromium on PATH; scripts/test-page installs it");
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--disable-lcd-text"],
    timeout: PATIENCE,
  });
}

/**
 * Opens the page at `url`, which is the address of a folder.
 * @param {Browser} browser
 * @param {string} url
 * @param {BrowserContextOptions & {prepare?: (page: Page) => Promise<unknown>, expected?: RegExp}} options
 *   `expected` matches the console errors that the test provokes.
 */
export async function visit(browser, url, { prepare, expected, ...options } = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  /** @type {string[]} */
  const problems = [];
  page.on(
    "console",
    (it) => it.type() === "error" && !expected?.test(it.text()) && problems.push(`${it.text()} ${it.location().url}`),
  );
  page.on("pageerror", (error) => problems.push(String(error.stack)));
  page.on("dialog", (dialog) => problems.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (it) => it.url().startsWith(url) || problems.push(`a request for ${it.url()}`));
  // To try the working tree's files without a rebuild.
  if (process.env.RDMAPULSE_TEST_PAGE_FROM_SOURCE) await serveFromSource(page, url);
  await prepare?.(page);
  await page.goto(url);
  return {
    page,
    async leave() {
      // Once the routes are gone, a last poll may ask the daemon for a pair that only a route knew.
      const seen = [...problems];
      await page.unrouteAll({ behavior: "ignoreErrors" });
      await context.close();
      assert.deepEqual(seen, []);
    },
  };
}

/** @type {(page: Page, url: string) => Promise<unknown>} */
const serveFromSource = (page, url) =>
  page.route(
    ({ href }) => href === url || href.startsWith(`${url}page/`),
    (route) => {
      const name = route.request().url().slice(`${url}page/`.length) || "index.html";
      const headers = { "content-security-policy": "default-src 'self'; img-src 'self' data:" };
      return route.fulfill({ headers, path: join(import.meta.dirname, "../../../src/export/page", name) });
    },
  );

/**
 * Visits the page for the length of `use`.
 * @type {(browser: Browser, url: string, options: Parameters<typeof visit>[2], use: (page: Page) => Promise<void>) => Promise<void>}
 */
export async function withPage(browser, url, options, use) {
  const { page, leave } = await visit(browser, url, options);
  try {
    await use(page);
  } catch (error) {
    console.error(`The page said:\n${(await page.innerText("body")).slice(0, 3000)}`);
    throw error;
  } finally {
    await leave();
  }
}

/** Waits until an element holds `text`. @type {(page: Page, selector: string, text: string | RegExp) => Promise<void>} */
export const says = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** Answers every poll with what `make` returns. @type {(page: Page, make: () => Snapshot) => Promise<unknown>} */
export const answerWith = (page, make) => page.route("**/api/v1/snapshot", (route) => route.fulfill({ json: make() }));

/** Makes the page poll now, as it does when its tab is shown. @param {Page} page */
export const nudge = (page) => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));

/** Fails on anything that axe finds against WCAG 2.1 AA, contrast included. @param {Page} page */
export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  /** @type {axe.AxeResults} */
  const { violations, passes } = await page.evaluate(
    `axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"], preload: false })`,
  );
  assert.deepEqual(
    violations.flatMap(({ id, nodes }) => nodes.map((it) => `${id}: ${it.target}: ${it.failureSummary}`)),
    [],
  );
  assert.ok(passes.some(({ id }) => id === "color-contrast"));
}

/** Fails if the page scrolls sideways. @param {Page} page */
export async function assertFits(page) {
  assert.equal(await page.evaluate(() => Math.max(0, document.documentElement.scrollWidth - innerWidth)), 0);
}

/** Lays the page out as on a sheet of A4 with margins of 12 mm. @param {Page} page */
export async function onPaper(page) {
  await page.emulateMedia({ media: "print" });
  await page.setViewportSize({ width: 703, height: 1030 });
}

/** Fails if some text is off the page, or is cut off by a box around it. @param {Page} page */
export async function assertNothingIsCut(page) {
  await assertFits(page);
  const cut = await page.locator("body *").evaluateAll((all) =>
    all
      .filter((it) => it instanceof HTMLElement && it.checkVisibility() && getComputedStyle(it).overflow !== "visible")
      .filter((it) => it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1)
      .map((it) => `${it.tagName}.${it.className}: ${it.textContent?.slice(0, 60)}`),
  );
  assert.deepEqual(cut, []);
}
