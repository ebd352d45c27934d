// The fleet page of `status` and of `demo --nodes`.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, test } from "node:test";

import { assertAccessible, assertFits, assertNothingIsCut, launch, onPaper, says, withPage } from "./browser.js";
import { BINARY, demo, temporaryFile } from "./daemon.js";

/** @import { Pair, Snapshot } from "../../../src/export/page/api.js" */

const browser = await launch();
after(() => browser.close());

/** Saves a picture if RDMAPULSE_TEST_PICTURES names a folder. @type {(page: import("playwright-core").Page, name: string) => Promise<unknown>} */
const picture = async (page, name) =>
  process.env.RDMAPULSE_TEST_PICTURES &&
  page.screenshot({ path: `${process.env.RDMAPULSE_TEST_PICTURES}/${name}.png`, fullPage: true });

test("the demo's page names an injected fault, links to each node, and says when its server is gone", async (t) => {
  // A READ needs no thread at the far end, so that even two cores can judge so many pairs.
  const deadlines = { PROBES__0__DEADLINE: "5ms", BACKGROUND__DEADLINE: "100ms" };
  const fleet = await demo({ METRICS__WINDOW: "8s", PROBES__0__OP: "read", ...deadlines }, ["--nodes", "12"]);
  t.after(() => fleet.stop());
  await withPage(browser, fleet.url, { expected: /ERR_CONNECTION|ERR_EMPTY/ }, async (page) => {
    await says(page, "#verdict", "PASS: every objective is met on 192 pairs of 12 nodes.");
    assert.equal(await page.locator(".matrices .cell:is(.failing, .down)").count(), 0);

    // The reader has a link in focus and some text selected while the fault comes.
    await page.getByRole("link", { name: "node05", exact: true }).focus();
    await page.getByText("Nodes, with a cell for each NIC").evaluate((it) => getSelection()?.selectAllChildren(it));
    await fetch(`${fleet.url}-/inject?fault=dead-link`, { method: "POST" });
    await says(page, "#verdict", "FAIL: NIC emulated:2 of node02: down.");
    assert.deepEqual(await page.evaluate(() => [document.activeElement?.textContent, String(getSelection())]), [
      "node05",
      "Nodes, with a cell for each NIC",
    ]);
    await page.evaluate(() => getSelection()?.empty());
    await page.getByRole("link", { name: "node05", exact: true }).blur();
    await page.locator(".nodes .cell.down").waitFor();
    assert.match(await page.locator(".nodes li:has(.down)").innerText(), /node02/);
    await picture(page, "fleet-page");
    await assertAccessible(page);
    const link = await page.getByRole("link", { name: "node02", exact: true }).getAttribute("href");
    assert.equal((await (await fetch(`${link}api/v1/snapshot`)).json()).node, "node02");
    await page.setViewportSize({ width: 390, height: 800 });
    await assertNothingIsCut(page);
    await says(page, ".nodes li:has(.down)", /emulated:2\s+Fail: down/);
    await page.getByRole("button", { name: "none" }).click();
    await page.getByRole("button", { name: "none", pressed: true }).waitFor();

    await fleet.stop();
    await page.locator("#stale").waitFor();
  });
});

/** Node `index` of 512, in racks of 32. One rail of node 77 is late, and rail 0 has no p99. @type {(real: Snapshot, index: number) => Snapshot} */
function snapshot(real, index) {
  const [name, zone] = [(/** @type {number} */ it) => `gpu-${it}`, (/** @type {number} */ it) => `rack${it >> 5}`];
  const peers = [1, 2].map((step) => (index & ~31) + ((index + step) & 31));
  peers.push(...[1, 2].map((step) => (index + 32 * (1 + ((index * step) % 15))) % 512));
  const pairs = peers.flatMap((peer) =>
    Array.from({ length: 8 }, (_, rail) => {
      const isLate = rail === 3 && [index, peer].includes(77);
      const labels = { device: `mlx5_${rail}`, port: "1", peer: name(peer), zone: zone(index), peer_zone: zone(peer) };
      const p99 = rail === 0 ? null : isLate ? 2e-4 : 12e-6;
      const rtt_seconds = { ...real.pairs[0].rtt_seconds, median: 6e-6, p99, samples: 9600 };
      const window = { met: 9000, missed: isLate ? 600 : 0, unjudged: 0 };
      /** @type {Partial<Pair>} */
      const status = { state: "up", health: isLate ? "missing" : "ok", concerns: [], objective: 0.999 };
      const peerEnd = { peer_device: labels.device, peer_page: null };
      return { ...real.pairs[0], ...labels, ...peerEnd, ...status, deadline_seconds: 5e-5, rtt_seconds, window };
    }),
  );
  const names = { node: name(index), member: name(index), instance: name(index), zone: zone(index) };
  return { ...real, ...names, ports: [], loops: [], events: [], slowest: [], pairs };
}

/**
 * Has `status` save the page of `count` nodes, which must fail, and returns its address.
 * @type {(count: number, make: (real: Snapshot, index: number) => Snapshot) => Promise<string>}
 */
async function savedPage(count, make) {
  const file = temporaryFile("");
  const daemon = await demo(undefined, ["--device", "emulated"]);
  const real = await daemon.snapshot();
  await daemon.stop();
  const server = createServer(({ url = "" }, response) =>
    response.end(url === "/" ? readFileSync(file) : JSON.stringify(make(real, Number(url.split("/")[1])))),
  ).unref();
  await once(server.listen({ port: 0, host: "127.0.0.1" }), "listening");
  const url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`;
  const status = execFile(BINARY, ["status", `${url}[0-${count - 1}]`, "--output", file]);
  assert.deepEqual(await once(status, "exit"), [1, null]);
  return url;
}

test("the saved page of 512 nodes shows the one bad NIC, with every name legible", async () => {
  const url = await savedPage(512, snapshot);
  await withPage(browser, url, {}, async (page) => {
    await says(page, "#verdict", "FAIL: NIC mlx5_3:1 of gpu-77: missing deadlines.");
    assert.equal(await page.locator(".nodes a[href]").count(), 512);
    assert.equal(await page.locator(".nodes .cell:not(.well, .near)").count(), 1);
    assert.equal(await page.locator(".nodes .near:not([title*='%'])").count(), 512);
    assert.deepEqual((await page.locator("h3").allInnerTexts()).slice(0, 3), ["rack0", "rack1", "rack2"]);
    assert.match(await page.locator(".nodes li:has(.failing)").innerText(), /gpu-77/);
    assert.equal(await page.locator("table.matrix .cell").count(), 16 * 16);
    const sizes = await page
      .locator(".nodes a, .matrix th:visible")
      .evaluateAll((all) => all.map((it) => it.getClientRects()[0]?.height));
    assert.ok(sizes.every((height) => height && height >= 12));
    await assertFits(page);
    await picture(page, "fleet-page-512");
  });
});

/** Node `index` of 24, with a name of 50 letters. Every pair is on time, and those of one NIC are slower. @type {typeof snapshot} */
function withOneSlowNic(real, index) {
  const name = (/** @type {number} */ it) => `gpu${it}`.padEnd(50, "x");
  const pairs = [1, 2, 3, 4].flatMap((step) =>
    ["mlx5_0", "mlx5_1"].map((device) => {
      const peer = (index + step) % 24;
      const median = device === "mlx5_1" && [index, peer].includes(23) ? 12e-6 : 6e-6;
      const labels = { device, port: "1", peer: name(peer), peer_device: device, peer_port: "1", probe: "write" };
      const rtt_seconds = { ...real.pairs[0].rtt_seconds, median, p99: 1.5 * median, samples: 9600 };
      /** @type {Partial<Pair>} */
      const status = { state: "up", health: "ok", concerns: [], zone: "a", peer_zone: "a", follows_load: false };
      /** @type {Partial<Pair>} */
      const method = { engine: "gpu", peer_engine: "gpu", fabric: "emulated", peer_page: null };
      const figures = { deadline_seconds: 5e-5, rtt_seconds, window: { met: 9600, missed: 0, unjudged: 0 } };
      return { ...real.pairs[0], ...labels, ...status, ...method, ...figures };
    }),
  );
  const names = { node: name(index), member: name(index), instance: name(index), zone: "a" };
  return { ...real, ...names, ports: [], loops: [], events: [], slowest: [], pairs };
}

test("a slower NIC is marked, and 24 long names fit a phone and a sheet of paper", async () => {
  await withPage(browser, await savedPage(24, withOneSlowNic), {}, async (page) => {
    await says(page, "#verdict", /^FAIL: NIC mlx5_1:1 of gpu23x+: slower than its peers/);
    assert.equal(await page.locator(".nodes .slower").count(), 1);
    assert.equal(await page.locator(".matrix .slower").count(), 8);
    assert.deepEqual(await page.locator(".pairs td.fail").allInnerTexts(), Array(5).fill("Fail: slower NIC"));
    await picture(page, "fleet-page-24");
    await page.setViewportSize({ width: 390, height: 800 });
    await assertNothingIsCut(page);
    await says(page, ".letters", "B mlx5_1:1");
    await picture(page, "fleet-page-24-phone");
    await onPaper(page);
    await assertNothingIsCut(page);
    assert.equal(await page.locator(".matrix th[scope=col]:visible").count(), 24);
    await picture(page, "fleet-page-24-paper");
  });
});
