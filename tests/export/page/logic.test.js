// The page's plain logic, with no browser.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { DASH, duration, percent } from "../../../src/export/page/format.js";
import { HEALTH, episode } from "../../../src/export/page/health.js";
import { logAxis, timeTicks } from "../../../src/export/page/scale.js";
import { changed, common, since } from "../../../src/export/page/leads.js";
import { choicesOf, hashOf } from "../../../src/export/page/view.js";

/** @import { Pair, Snapshot } from "../../../src/export/page/api.js" */

/** @param {object} changes */
const pair = (changes = {}) =>
  /** @type {Pair} */ ({
    ...{ id: "a", device: "mlx5_0", port: "1", peer: "gpu-1", peer_zone: "", probe: "write" },
    ...{ state: "up", objective: 0.999, window: { met: 1000, missed: 0, unjudged: 0 } },
    ...changes,
  });

/** @param {object} changes */
const snapshot = (changes = {}) =>
  /** @type {Snapshot} */ (
    /** @type {unknown} */ ({ time: 1000, window_seconds: 300, ports: [{ state: "ready" }], events: [], ...changes })
  );

/** Points 10 s apart, of 1,000 pings each. @param {number[]} misses */
const timeline = (misses, start = 900) =>
  misses.map((missed, index) => ({ time: start + 10 * index, met: 1000 - missed, missed, median: null, max: null }));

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

test("the page knows every state that the daemon can give, in its order", () => {
  const source = readFileSync(new URL("../../../src/daemon/verdict/health.rs", import.meta.url), "utf8");
  const variants = /pub enum Health \{(.*?)\}/s.exec(source)?.[1] ?? "";
  const states = [...variants.matchAll(/(?:"(.*)"\)\]\s*)?^ +(\w+),$/gm)];
  assert.deepEqual(
    Object.entries(HEALTH).map(([name, { label }]) => [name, label]),
    states.map(([, label, name]) => [name.toLowerCase(), label ?? name]),
  );
});

test("a stray miss before a fault is not its start", () => {
  assert.deepEqual(episode(timeline([0, 1, 0, 0, 30, 25, 0, 40, 0])), { from: 940, to: 970, open: false });
  assert.deepEqual(episode(timeline([3, 1, 2, 4, 2])), { from: 900, to: 940, open: true });
  assert.equal(episode(timeline([0, 0])), null);
});

test("misses that fill the window may have begun before it", () => {
  assert.match(since(timeline(Array(30).fill(9), 705), snapshot())[0], /or earlier$/);
  assert.match(since(timeline([0, 9, 9], 970), snapshot())[1], /^Misses began 20.s ago\. The last was at \d/);
});

test("what the affected pairs share is named, unless every pair shares it", () => {
  const all = ["gpu-1", "gpu-2"].flatMap((peer) => ["mlx5_0", "mlx5_1"].map((device) => pair({ peer, device })));
  assert.equal(common([all[0], all[1]], all), "2 pairs, all to gpu-1");
  assert.equal(common([all[0], all[2]], all), "2 pairs, all from mlx5_0:1");
  assert.equal(common([all[0], all[3]], all), "2 pairs to gpu-1, gpu-2");
});

test("what changed is a suspect, or else the first of the last changes that bear on the pair", () => {
  const events = [
    { time: 995, subject: "mlx5_0:1 > gpu-2", message: "another peer" },
    { time: 991, subject: "mlx5_0:1 > gpu-1 write", message: "an effect" },
    { time: 990, subject: "config", message: "the cause" },
    { time: 900, subject: "mlx5_0:1", message: "long before" },
  ].map((event) => ({ ...event, kind: "change" }));
  const now = snapshot({ events, ports: [{ device: "mlx5_0", port: 1 }] });
  const baseline = { suspects: [{ field: "peer_firmware", old: "28.39", new: "28.41" }] };
  assert.equal(changed([pair({ baseline })], now)[0], "peer firmware: 28.39 → 28.41");
  assert.match(changed([pair({ baseline, state: "down" })], now).join(" "), /^the cause .* with 1 other change\.$/);
});
