// The page at 256 pairs.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { answerWith, assertFits, assertNothingIsCut, launch, nudge, onPaper, says, withPage } from "./browser.js";
import { demo, eventually } from "./daemon.js";
import { fleet } from "./fleet.js";

/**
 * @import { Page } from "playwright-core"
 * @import { Pair, Snapshot } from "../../../src/export/page/api.js"
 * @typedef {(alter: (pair: Pair) => Partial<Pair> | false, changes?: Partial<Snapshot>) => Promise<void>} Change
 */

const browser = await launch();
/** @type {import("./daemon.js").Daemon} */
let daemon;
/** @type {Snapshot} */
let real;
before(async () => {
  daemon = await demo(undefined, ["--device", "emulated"]);
  real = await eventually("a ping", async () => {
    const snapshot = await daemon.snapshot();
    return snapshot.pairs[0]?.window.met > 0 ? snapshot : null;
  });
});
after(() => Promise.all([browser.close(), daemon?.stop()]));

/** `use` can change the fleet, and wait until the page shows it. @param {(page: Page, change: Change) => Promise<void>} use */
function withFleet(use) {
  let [snapshot, version] = [fleet(real), 0];
  const prepare = async (/** @type {Page} */ page) => {
    await answerWith(page, () => snapshot);
    const url = `${daemon.url}api/v1/pair?${new URLSearchParams({ id: real.pairs[0].id })}`;
    await page.route("**/api/v1/pair?*", (route) => route.continue({ url }));
  };
  return withPage(browser, daemon.url, { prepare }, async (page) => {
    await says(page, "#pairs .card-head", "256 pairs");
    await use(page, async (alter, changes) => {
      snapshot = { ...fleet(real, alter), node: `version-${++version}`, ...changes };
      await nudge(page);
      await says(page, "h1", snapshot.node);
    });
  });
}

/** @type {(page: Page, selector: string) => Promise<string[]>} */
const column = (page, selector) => page.locator(`#pairs td${selector}`).allTextContents();

/** @type {(missed: number) => Partial<Pair>} */
const missing = (missed) => ({
  health: missed > 1000 ? "missing" : "ok",
  window: { met: 1_000_000 - missed, missed, unjudged: 1_000_000 / 4 },
});

test("the worst come first, under the daemon's word on what they share", () =>
  withFleet(async (page, change) => {
    await says(page, "#verdict", "As the daemon says");
    await change(({ peer, id }) => (peer === "gpu-20" ? missing(50_000) : id === "mlx5_3 gpu-9" && missing(1)), {
      leads: { worst: "mlx5_0 gpu-20", place: "8 pairs, all to gpu-20", in_trouble: 8, change: null },
    });
    await says(page, "#where", "8 pairs, all to gpu-20");
    await says(page, "#pair-title", "gpu-20");
    assert.deepEqual((await column(page, ".peer a")).slice(0, 10), [...Array(8).fill("gpu-20"), "gpu-9", "gpu-1"]);
    assert.deepEqual((await column(page, ".attainment")).slice(7, 10), ["95.00%", "99.99%", "100%"]);
    assert.deepEqual((await column(page, ".coverage")).slice(7, 10), ["80.00%", "80.00%", "100%"]);
    await page.getByRole("button", { name: "In trouble (8)" }).click();
    assert.equal((await column(page, ".peer")).length, 8);
    await page.locator("#pairs td.from", { hasText: "mlx5_5" }).click();
    await says(page, "#pair-title", "mlx5_5:1 → gpu-20");

    for (const width of [800, 320]) {
      await page.setViewportSize({ width, height: 740 });
      await assertFits(page);
      assert.ok(await page.locator("#pairs td.coverage").first().isVisible());
    }
  }));

test("it filters and sorts, with unknown figures last", () =>
  withFleet(async (page, change) => {
    await change(({ peer }) => peer === "gpu-12" && { rtt_seconds: { ...real.pairs[0].rtt_seconds, median: null } });
    await page.getByLabel("Filter pairs").fill("RACK2 mlx5_3");
    await says(page, "#pairs .card-head", "8 of 256 pairs");
    for (const order of [
      [16, 15, 14, 13, 11, 10, 9, 12],
      [9, 10, 11, 13, 14, 15, 16, 12],
    ]) {
      await page.locator("#pairs th.median button").press("Enter");
      assert.deepEqual(
        await column(page, ".peer a"),
        order.map((number) => `gpu-${number}`),
      );
    }
    await page.getByLabel("Filter pairs").fill("no such peer");
    await says(page, "#pairs", "No pair matches.");
  }));

test("a refresh keeps focus, scroll, the selection and open sections", () =>
  withFleet(async (page, change) => {
    await page.getByText("Counts since the start").click();
    await page.locator("#pairs a[tabindex='0']").focus();
    for (const key of ["End", "ArrowUp", "Enter"]) await page.keyboard.press(key);
    await says(page, "#pair-title", "mlx5_6:1 → gpu-32");
    const view = () =>
      page.evaluate(() => ({
        focus: document.activeElement?.getAttribute("href"),
        scroll: document.querySelector("#pairs .scroller")?.scrollTop,
        selected: document.querySelector("#pairs [aria-current] a")?.getAttribute("href"),
        open: document.querySelectorAll("#pair details[open]").length,
      }));
    const before = await view();
    assert.ok(before.scroll && before.open === 1 && before.focus === before.selected, JSON.stringify(before));

    // The focused row goes to the top, and then back below others.
    for (const id of ["mlx5_6 gpu-32", "mlx5_0 gpu-5"]) {
      await change((pair) => pair.id === id && missing(50_000));
      assert.equal(await page.locator("#pairs tbody a").first().textContent(), id.split(" ")[1]);
      assert.deepEqual(await view(), before);
    }
    await change(({ id }) => id === "mlx5_6 gpu-32" && { id: "another" });
    await says(page, "#pair", "no longer has that pair");
  }));

test("suspects, fallbacks, Soft-RoCE and a failed reload are shown", () =>
  withFleet(async (page, change) => {
    const suspects = [{ field: "firmware", old: "28.39", new: "28.41" }];
    const ratios = { median: 1.3, p99: null, first_median: null, jitter: null };
    const baseline = /** @type {const} */ ({ state: "regressed", suspects, ratios, reason: null });
    const cause = /** @type {const} */ ({ kind: "cuda", message: "no driver" });
    const fallbacks = ["gpu", "gpu-assisted"].map((rung) => ({ rung, cause }));
    const latest = { what: "firmware: 28.39 → 28.41", place: "32 pairs", time: null, others: 0 };
    await change(({ device }) => device === "mlx5_2" && { health: "regressed", baseline, fabric: "soft-roce" }, {
      config_last_reload_successful: false,
      ports: [{ ...real.ports[0], fallbacks }],
      leads: { worst: "mlx5_2 gpu-1", place: "32 pairs, all from mlx5_2:1", in_trouble: 32, change: latest },
    });
    await says(page, "#where", "32 pairs, all from mlx5_2:1");
    await says(page, "#changed", "firmware: 28.39 → 28.41");
    await says(page, "#baseline", /Median1\.30×p99–.*firmware: 28\.39 → 28\.41/);
    await says(page, "#notices", /Soft-RoCE.*The last reload failed/);
    await says(page, "#ports", "Not gpu, gpu-assisted: no driver");
  }));

test("the address carries the whole view, and Back undoes a selection", () =>
  withFleet(async (page) => {
    await page.getByLabel("Filter pairs").fill("rack2 mlx5_3");
    await page.locator("#pairs th.median button").press("Enter");
    for (const peer of ["gpu-10", "gpu-11"]) {
      await page.locator("#pairs").getByRole("link", { name: peer }).press("Enter");
      await says(page, "#pair-title", peer);
    }
    await page.goBack();
    await says(page, "#pair-title", "gpu-10");

    const address = page.url();
    await page.goto("about:blank");
    await page.goto(address);
    await says(page, "#pair-title:focus", "mlx5_3:1 → gpu-10");
    assert.ok(await page.evaluate("scrollY > 0"));
    assert.equal(await page.getByLabel("Filter pairs").inputValue(), "rack2 mlx5_3");
    assert.deepEqual((await column(page, ".peer a")).slice(0, 2), ["gpu-16", "gpu-15"]);
  }));

test("the worst p99 is the highest, names stay whole, and only a web page is linked", () =>
  withFleet(async (page, change) => {
    const slow = { deadline_seconds: 1e-3, rtt_seconds: { ...real.pairs[0].rtt_seconds, p99: 81.7e-6 } };
    /** @type {Record<string, object>} */
    const odd = {
      "mlx5_0 gpu-1": {
        ...slow,
        peer_page: "http://gpu-1.invalid:9785/",
        probe: "write-fetch-add-on-service-level-3-at-4KiB",
      },
      "mlx5_1 gpu-1": { peer_page: "javascript:alert(1)", peer: "gpu-\u202e1" },
    };
    await change(({ id }) => odd[id]);
    await says(page, "#p99", /81\.7.µs.*deadline 1.ms/);
    await page.getByRole("link", { name: String.raw`gpu-\u{202e}1`, exact: true }).press("Enter");
    await says(page, "#pair-title", "mlx5_1:1");
    assert.equal(await page.locator(".peer-page").count(), 0);
    await page.getByLabel("Filter pairs").fill("level-3");
    await page.locator("#pairs tbody a").press("Enter");
    assert.equal(await page.getAttribute(".peer-page", "href"), "http://gpu-1.invalid:9785/");
    await page.setViewportSize({ width: 390, height: 844 });
    assert.ok(await page.locator("#pairs td.probe").evaluate((it) => it.scrollWidth <= it.clientWidth));

    await page.getByLabel("Filter pairs").fill("rack1");
    await onPaper(page);
    await assertNothingIsCut(page);
  }));

test("loops that are stopped or not read, a paced probe's runs and MPS are shown", () =>
  withFleet(async (page, change) => {
    const { environment } = real.ports[0];
    const run = { time: real.time, length: 7 };
    const miss_runs = { limit: 3, over_limit: 1, longest: run, longest_since_start: run, latest: [run] };
    await change(() => ({ miss_runs }), {
      loops: [{ ...real.loops[0], state: "stopped", health: "stopped" }],
      leads: { worst: real.loops[0].id, place: null, in_trouble: 1, change: null },
      refused_loops: [{ name: "mirror", cause: "it has layout 2" }],
      ports: [{ ...real.ports[0], environment: environment && { ...environment, gpu: 0, mps: true } }],
    });
    await says(page, "#loops", /mirror is not read\. It has layout 2.*Fail: stopped/);
    await says(page, "#running", "0of 1");
    await says(page, "#pair-title", "Control loop demo");
    await says(page, "#ports summary", "MPS client");
    await page.locator("#pairs tbody a").first().press("Enter");
    await says(page, "#runs", /Over the limit\d\d:\d\d:\d\d\.\d{3}7The limit is 3, with 1 run/);
  }));
