// The page of `rdmapulse run`, with real peers.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";

import { assertFits, launch, nudge, says, withPage } from "./browser.js";
import { deafAddress, demo, eventually, node, temporaryFile, temporaryFolder } from "./daemon.js";

const browser = await launch();
after(() => browser.close());

/** A node for the length of a test. @type {(t: import("node:test").TestContext, ...args: Parameters<typeof node>) => ReturnType<typeof node>} */
async function running(t, ...args) {
  const daemon = await node(...args);
  t.after(() => daemon.stop());
  return daemon;
}

test("names stay text, and a dead peer is named", async (t) => {
  const names = ["<script>alert(1)</script>", String.raw`a"b\n`];
  const peers = await Promise.all(names.map((name) => running(t, name)));
  const own = "<img src=x onerror=alert(2)>";
  const daemon = await running(t, own, { PEERS__STATIC: peers.map((peer) => peer.control).join(",") });
  await withPage(browser, daemon.url, { viewport: { width: 360, height: 740 } }, async (page) => {
    await says(page, "h1", own);
    for (const name of names) {
      await page.locator("#pairs").getByRole("link", { name, exact: true }).press("Enter");
      await says(page, "#pair-title", `emulated:1 → ${name}`);
      await page.locator("#percentiles .trace[d*=L]").waitFor({ state: "attached" });
    }
    await page.reload();
    await says(page, "#pair-title", names[1]);
    assert.equal(await page.locator("#demo").count(), 0);

    await peers[0].stop();
    await says(page, "#verdict", "1 of 2 pairs is down");
    for (const section of ["#where", "#events", "#pairs tbody tr:first-child"]) await says(page, section, names[0]);
    await page.locator("#where a").press("Enter");
    await says(page, "#pair-title:focus", names[0]);
    assert.equal(await page.locator("body script, body img").count(), 0);
    await assertFits(page);
  });
});

test("a peer that has never answered has dashes, not zeros", async (t) => {
  const daemon = await running(t, "alone", { PEERS__STATIC: await deafAddress() });
  await withPage(browser, daemon.url, {}, async (page) => {
    await says(page, "#verdict", "The pair is down");
    await says(page, "#pair .notice", /^It is down: \w/);
    assert.deepEqual(await page.locator("#pairs td:is(.median, .p99, .minor)").allTextContents(), Array(4).fill("–"));
    assert.doesNotMatch(await page.content(), /NaN|undefined|null|Infinity/);
  });
});

test("a node with no peers, a paused one and a silent one each say so", async (t) => {
  const daemon = await running(t, "alone");
  await withPage(browser, daemon.url, { expected: /net::ERR_/ }, async (page) => {
    await says(page, "#verdict", "This node has no peers");
    await daemon.order("-/pause?for=1h");
    await says(page, "#verdict", "This node is paused");

    daemon.signal("SIGSTOP");
    await says(page, "#verdict", "The daemon is slow to answer");
    await daemon.stop();
    await says(page, "#verdict", "The daemon is not answering");
    await says(page, "#answer", "The figures below are from");
    await page.getByRole("button", { name: "Freeze" }).click();
    await says(page, "#answer", "Press Go live to try again");
    await page.getByRole("button", { name: "Go live" }).click();
    await running(t, "alone", { HTTP__LISTEN: daemon.address });
    await says(page, "#verdict", "This node has no peers");
  });
});

test("it works behind a token, and a changed one is no outage", async (t) => {
  const password = "0123456789abcdef0123456789abcdef";
  const file = temporaryFile(password);
  const daemon = await running(t, "guarded", { HTTP__TOKEN_FILE: file });
  const refused = await fetch(daemon.url, { headers: { accept: "text/html" } });
  assert.equal(refused.status, 401);
  assert.match(await refused.text(), /enter the token as the password/);
  const options = { httpCredentials: { username: "any", password }, expected: /401/ };
  await withPage(browser, daemon.url, options, async (page) => {
    await says(page, "h1", "guarded");
    writeFileSync(file, password.replaceAll("0", "f"));
    daemon.signal("SIGHUP");
    await says(page, "#verdict", "The token has changed");
  });
});

test("stopped peers are named at once, and keep their names when this daemon restarts", async (t) => {
  const peers = await Promise.all(["b", "c"].map((name) => running(t, name)));
  const settings = { PEERS__STATIC: peers.map((peer) => peer.control).join(","), STATE_DIR: temporaryFolder() };
  const first = await running(t, "a", settings);
  await withPage(browser, first.url, {}, async (page) => {
    await says(page, "#up", "2of 2");
    await Promise.all(peers.map((peer) => peer.stop("SIGTERM")));
    await says(page, "#verdict", "rdmapulse has stopped on b and c");
    await says(page, "#events", "daemon was stopped");
  });
  await first.stop("SIGTERM");

  const second = await running(t, "a", settings);
  await withPage(browser, second.url, {}, async (page) => {
    await says(page, "#verdict", "2 of 2 pairs are down");
    await says(page, "#advice", "Check that rdmapulse runs on b and c");
    assert.doesNotMatch(await page.innerText("#answer .verdict"), /switch/);
  });
});

test("missed deadlines get the same verdict and advice on the page, in the text and in the JSON", async (t) => {
  const peer = await running(t, "twin");
  const tight = { PROBES__0__DEADLINE: "1us", PROBES__0__OP: "READ", EMULATED__DELAY: "100 US" };
  const daemon = await running(t, "twin", { PEERS__STATIC: String(peer.control), ...tight });
  await withPage(browser, daemon.url, {}, async (page) => {
    await says(page, "#verdict", "FAIL: Missing deadlines");
    await says(page, "#advice", "Even the median");
    await says(page, "#pair", "It has a peer with this node's own name");
  });
  const { verdict, pairs } = await daemon.snapshot();
  assert.deepEqual([verdict.tone, verdict.title, pairs[0].health], ["bad", "Missing deadlines", "missing"]);
  assert.match(
    await (await fetch(`${daemon.url}status.txt`)).text(),
    /Missing deadlines\. .*\nNext: .*Fail: under objective/s,
  );
  assert.match(daemon.log(), /answers with this node's own name/);
});

test("a hidden page polls once a minute, and a frozen one never", async (t) => {
  const daemon = await running(t, "alone");
  // The page's timers are held, so that the test can read how long each would wait.
  const prepare = (/** @type {import("playwright-core").Page} */ page) =>
    page.addInitScript(`waits = []; polls = 0; setTimeout = (_, wait) => waits.push(wait);
      fetch = ((real) => (url, options) => (polls += url.href.endsWith("snapshot"), real(url, options)))(fetch);`);
  await withPage(browser, daemon.url, { prepare }, async (page) => {
    await says(page, "#verdict", "no peers");
    await page.evaluate(`Object.defineProperty(document, "hidden", { value: true, configurable: true })`);
    await nudge(page);
    assert.equal(await page.evaluate("polls"), 1);

    await page.getByRole("button", { name: "Freeze" }).click();
    await page.getByRole("button", { name: "Go live" }).click();
    await eventually("the next timer", () => page.evaluate("waits.length === 2"));
    assert.deepEqual(await page.evaluate("waits"), [1000, 60_000]);

    await page.getByRole("button", { name: "Freeze" }).click();
    await page.evaluate("delete document.hidden");
    await nudge(page);
    assert.equal(await page.evaluate("polls"), 2);
  });
});

test("on a phone a tap shows a loop's card, which says so once its figures are stale", async (t) => {
  const daemon = await demo();
  t.after(() => daemon.stop());
  const phone = { viewport: { width: 390, height: 700 }, hasTouch: true, timezoneId: "Asia/Tokyo" };
  await withPage(browser, daemon.url, { ...phone, expected: /net::ERR_/ }, async (page) => {
    const isInSight = (/** @type {string} */ selector) =>
      page.locator(selector).evaluate((it) => {
        const { top, bottom } = it.getBoundingClientRect();
        return top >= 0 && bottom <= innerHeight;
      });
    await page.locator("#loops td.median").tap();
    await says(page, "#pair-title", "Control loop demo");
    assert.ok(await isInSight("#pair-title"));

    await page.reload();
    await says(page, "#pair-title:focus", "Control loop demo");
    await daemon.stop();
    await says(page, "#stale", /These figures are stale\. .* UTC\./);
    await says(page, "#pair .card-head .badge", "Stale");
    assert.ok(await isInSight("#stale"));
    const [, shown] = /at (\S+) UTC/.exec(await page.innerText("#stale")) ?? [];
    const secondsOfDay = (Date.now() - Date.parse(`1970-01-01T${shown}Z`)) / 1000;
    assert.ok(secondsOfDay % 86400 < 600, `${shown} is not the time in UTC`);
  });
});
