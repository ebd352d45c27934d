// The page's plain logic, with no browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { DASH, duration, percent, quantile } from "../../../src/export/page/format.js";

import { logAxis, timeTicks } from "../../../src/export/page/scale.js";
import { changed, since } from "../../../src/export/page/leads.js";
import { choicesOf, hashOf } from "../../../src/export/page/view.js";

/**
 * @import { Snapshot } from "../../../src/export/page/api.js"
 * @import { Quantiles } from "../../../src/export/page/types.js"
 */

const NOW = /** @type {Snapshot} */ ({ time: 1000 });

test("a share is rounded down, and what is unknown is a dash", () => {
  const shares = [1, 1 - 1e-15, 0.999999, 0.999, 0.29, 0, NaN, null];
  assert.deepEqual(shares.map(percent), ["100%", "99.99%", "99.99%", "99.90%", "29.00%", "0%", DASH, DASH]);
});

test("a time has three digits and a unit", () => {
  const texts = [5.6e-6, 999.7e-6, 43e-9, 0, 2, 1234, null].map((it) => duration(it).replace("\u00a0", " "));
  assert.deepEqual(texts, ["5.60 µs", "1.00 ms", "43 ns", "0 ns", "2.00 s", "1230 s", DASH]);
});

test("axes have round marks", () => {
  assert.deepEqual(logAxis([6e-6, 50e-6]).ticks, [5e-6, 1e-5, 2e-5, 5e-5]);
  assert.deepEqual(logAxis([6e-6, 1e-2]).ticks, [1e-5, 1e-4, 1e-3, 1e-2]);
  assert.deepEqual(logAxis([50e-6]).ticks, [1e-5, 2e-5, 5e-5]);
  assert.deepEqual(timeTicks(50, 350, 4), [120, 240]);
});

test("an address gives back the choices that it was made from", () => {
  const choices = { pair: "a b", filter: "x&y=#1", onlyTroubled: true, column: "p99", reversed: true };
  assert.deepEqual(choicesOf(hashOf(choices)), choices);
  assert.equal(hashOf(choicesOf("")), "#");
});

test("a time that is only a lower bound says so", () => {
  const of = /** @type {Quantiles} */ ({ at_least_from: 0.01 });
  const texts = [5e-6, 0.01, null].map((it) => quantile(it, of).replaceAll("\u00a0", " "));
  assert.deepEqual(texts, ["5.00 µs", "≥ 10.0 ms", DASH]);
});

test("the daemon's leads are put into words", () => {
  assert.match(since(980, { last_miss: 990 }, NOW)[1], /^It began 20.s ago\. The last miss was at \d/);
  assert.match(since(980, { last_miss: 900 }, NOW)[1], /^It began 20.s ago\.$/);
  const words = (/** @type {number | null} */ time) => {
    const change = { what: "the cause", place: "config", time, others: 1 };
    return changed({ worst: "a", place: null, in_trouble: 1, change }, NOW).join(" ");
  };
  assert.match(words(990), /^the cause On config at .*, 10.s ago, with 1 other change\.$/);
  assert.equal(words(null), "the cause Since the baseline of config, with 1 other change.");
});
