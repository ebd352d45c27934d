// What a newcomer sees after `rdmapulse demo`.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { duration } from "../../../src/export/page/format.js";
import { assertAccessible, assertFits, launch, says, withPage } from "./browser.js";
import { demo, eventually } from "./daemon.js";

/** @import { Page } from "playwright-core" */

const browser = await launch();
/** @type {import("./daemon.js").Daemon} */
let daemon;
before(async () => (daemon = await demo()));
after(() => Promise.all([browser.close(), daemon?.stop()]));

/** Presses a fault's button, and waits until the daemon has taken it. @type {(page: Page, name: string) => Promise<void>} */
async function inject(page, name) {
  await page.getByRole("button", { name }).press("Enter");
  await page.getByRole("button", { name, pressed: true }).waitFor();
}

/** By keyboard, since live rows can move under a pointer. @type {(page: Page, probe: string) => Promise<void>} */
const select = (page, probe) => page.locator(`#pairs tr:has(td.probe:text-is("${probe}")) a`).press("Enter");

test("every section shows the daemon's own figures", () =>
  withPage(browser, daemon.url, {}, async (page) => {
    await says(page, "#notices", "Emulated NIC.");
    await says(page, "h1", "demo-a");
    await select(page, "write");
    await says(page, "#distribution tbody tr", /^All\d/);
    await says(page, "#stages", /Transit.*\d/);
    await says(page, "#baseline .badge", /Learning|Healthy|Regressed/);
    await says(page, "#ports", "cpu engine · host memory · emulated");
    await says(page, "#doctor", /\d+ passed/);
    await says(page, "#slowest tbody", "demo-b");
    for (const chart of ["#timeline", "#percentiles"]) {
      await page.locator(`${chart} .trace.median[d*=L]`).waitFor({ state: "attached" });
      await says(page, chart, /deadline 1.s/);
      await page.locator(`${chart} svg`).press("End");
      await says(page, `${chart} .readout`, /\d.[nµm]?s/);
    }

    const snapshot = await daemon.snapshot();
    await page.route("**/api/v1/snapshot", (route) => route.fulfill({ json: { ...snapshot, node: "held" } }));
    await says(page, "h1", "held");
    const write = snapshot.pairs.find((pair) => pair.probe === "write");
    assert.equal(await page.locator("#pairs tbody tr").count(), snapshot.pairs.length);
    assert.equal(await page.textContent("#pairs [aria-current] .median"), duration(write?.rtt_seconds?.median));
    assert.doesNotMatch(await page.content(), /NaN|undefined|null|Infinity/);
  }));

test("the demo's loop has its own table, charts and cycles", () =>
  withPage(browser, daemon.url, { viewport: { width: 390, height: 844 } }, async (page) => {
    await page.locator("#loops").getByRole("link", { name: "demo" }).press("Enter");
    await says(page, "#pair-title", "Control loop demo");
    await says(page, "#distribution", /Cycles.*All\d.*90% must meet/);
    await says(page, "#cycles", /In time[1-9]/);
    await says(page, "#slowest-cycles", /\d\d:\d\d:\d\d\.\d{3}/);
    await says(page, "#runs", "The limit is");
    await page.locator("#percentiles .trace.median[d*=L]").waitFor({ state: "attached" });
    await assertFits(page);
    assert.doesNotMatch(await page.content(), /NaN|undefined|null|Infinity/);
  }));

test("a chart that is selected while the page is frozen ends when the page does", () =>
  withPage(browser, daemon.url, {}, async (page) => {
    await select(page, "write");
    await page.getByRole("button", { name: "Freeze" }).click();
    const { time } = await daemon.snapshot();
    const point = (/** @type {number} */ offset, median = 1e-6) => ({ time: time + offset, median, met: 1, missed: 0 });
    const timeline = [point(-60), point(-50), point(-40), point(5, 7e-3), point(10, 7e-3)];
    await page.route("**/api/v1/pair?*", (route) =>
      route.fulfill({ json: { timeline, percentiles: [], changes: [], spells: [] } }),
    );
    const other = page.locator("#pairs tbody tr:not([aria-current]) a").last();
    await other.press("Enter");
    await eventually("the chart to be read out", async () => {
      await page.locator("#timeline svg").press("End");
      return page.textContent("#timeline .readout");
    });
    assert.doesNotMatch((await page.textContent("#timeline .readout")) ?? "", /median 7\.00.ms/);
  }));

test("it works behind a path prefix", async () => {
  const url = `${daemon.url}nodes/demo-a/`;
  const prepare = (/** @type {Page} */ page) =>
    page.route(`${url}**`, async (route) => {
      await route.fulfill({ response: await route.fetch({ url: route.request().url().replace(url, daemon.url) }) });
    });
  await withPage(browser, url, { prepare }, async (page) => {
    await says(page, "#pairs", "demo-b");
    const links = await page.locator("a").evaluateAll((all) => all.map((it) => Reflect.get(it, "href")));
    assert.deepEqual(
      links.filter((href) => !href.startsWith(url)),
      [],
    );
  });
});

test("the buttons inject faults, and the page finds them", () =>
  withPage(browser, daemon.url, {}, async (page) => {
    await inject(page, "Dead link");
    await says(page, "#verdict", /down/);
    await says(page, "#advice", "rdmapulse doctor");
    await says(page, "#where", "emulated:1 → demo-b");
    await says(page, "#since", /It began/);
    await says(page, "#changed", /dead.link/);
    await says(page, "#events", /Outage.*likely cause is/s);
    assert.match(await page.title(), /· demo-a$/);

    await page.getByRole("button", { name: "Freeze" }).click();
    await assertAccessible(page);
    await page.emulateMedia({ colorScheme: "dark" });
    await page.setViewportSize({ width: 360, height: 740 });
    await assertAccessible(page);
    await assertFits(page);

    await inject(page, "No fault");
    await eventually("every pair to be up", async () => /^(\d+)\s+of \1$/m.test(await page.innerText("#up")));

    await inject(page, "Adaptive routing");
    await says(page, "#events", /firmware.*adaptive.routing/);
    await select(page, "write-64k");
    await says(page, "#ordering", /Placed out of order[1-9]/);

    await inject(page, "Tail spike");
    assert.equal((await daemon.snapshot()).demo?.fault, "tail-spike");
  }));

test("a fault that is refused is reported", () =>
  withPage(browser, daemon.url, { expected: /403/ }, async (page) => {
    const refusal = { status: 403, contentType: "text/plain", body: "only this host may do this\n" };
    await page.route("**/-/inject*", (route) => route.fulfill(refusal));
    await page.getByRole("button", { name: "Dead link" }).press("Enter");
    await says(page, "[role=alert]", "HTTP 403: only this host may do this");
  }));
