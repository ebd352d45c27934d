// The HTML reports of `bench` and `compare`, on a phone and on paper.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { assertNothingIsCut, launch, onPaper, says, withPage } from "./browser.js";
import { BINARY, benchServer, temporaryFolder } from "./daemon.js";

/** @import { Page } from "playwright-core" */

const browser = await launch();
const server = await benchServer({});
after(() => Promise.all([browser.close(), server.stop()]));
const folder = temporaryFolder();

/** Fails if a plot's label is too small to read, or lies over another. @param {Page} page */
async function assertLabelsAreLegible(page) {
  const boxes = await page
    .locator(".plot span:visible")
    .evaluateAll((all) => all.map((it) => ({ ...it.getBoundingClientRect().toJSON(), text: it.textContent })));
  assert.ok(boxes.length > 4);
  for (const [index, a] of boxes.entries()) {
    assert.ok(a.height >= 11 && a.left >= 0, a.text);
    const over = boxes
      .slice(index + 1)
      .find((b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom);
    assert.equal(over?.text, undefined, `it overprints ${a.text}`);
  }
}

/**
 * Runs a command with `--html`, and holds its report to the same rules on a phone and on paper.
 * @type {(args: string[], texts: string[]) => Promise<void>} Each of `texts` must show in both.
 */
async function assertReadable(args, texts) {
  const path = join(folder, `${args.length}.html`);
  const { status, stderr } = spawnSync(BINARY, [...args, "--html", path], { encoding: "utf8" });
  assert.ok(status !== null && status !== 2, stderr);
  await withPage(browser, `file://${path}`, { viewport: { width: 390, height: 844 } }, async (page) => {
    await says(page, "h1 + main > .banner:first-child", /^(PASS|FAIL|UNDECIDED)/);
    for (const layOut of [async () => {}, onPaper]) {
      await layOut(page);
      await assertNothingIsCut(page);
      await assertLabelsAreLegible(page);
      const shown = await page.innerText("body");
      for (const text of ["Date", "Command", "logarithmic", ...texts]) assert.ok(shown.includes(text), text);
    }
    assert.equal(
      await page
        .locator("figure")
        .first()
        .evaluate((it) => getComputedStyle(it).breakInside),
      "avoid",
    );
    assert.ok((await page.pdf({ format: "A4" })).length > 10_000);
  });
}

const bench = ["bench", server.address, "-d", "emulated", "--engine", "cpu", "--op", "read", "--deadline", "100ms"];

test("a sweep with every column", () =>
  assertReadable([...bench, "-s", "8,1000,1K,64K", "--batch", "1,4", "-n", "600", "--pace", "100us"], ["by size"]));

test("an acceptance test", () =>
  assertReadable(
    [...bench, "--pace", "1ms", "--duration", "1s", "--objective", "100%", "--max-miss-run", "2", "-s", "8"],
    ["slots of 1.00 ms (", "Round trip over time", "Slowest cycles"],
  ));

test("a comparison with long lists", () => {
  const files = ["before", "after"].map((side) => {
    const saved = JSON.parse(
      readFileSync(join(import.meta.dirname, `../../measure/regression/format-1/${side}.json`), "utf8"),
    );
    for (let field = 10; field < 40; field++) saved.pairs[0].environment[`field_${field}`] = side;
    writeFileSync(join(folder, `${side}.json`), JSON.stringify(saved));
    return join(folder, `${side}.json`);
  });
  return assertReadable(["compare", ...files], ["Largest change", "field 39 before to after", "worse"]);
});
