// The axes of the charts. Plain logic.

/** @type {(from: [number, number], to: [number, number]) => (value: number) => number} */
export const linear =
  ([a, b], [start, end]) =>
  (value) =>
    Math.round(10 * (start + ((value - a) / (b - a)) * (end - start))) / 10;

/**
 * A logarithmic axis of times that holds `values` with some room, and its round marks.
 * @param {number[]} values Above zero, and at least one.
 */
export function logAxis(values) {
  const high = Math.max(...values) * 1.8;
  const low = Math.min(Math.min(...values) / 1.5, high / 10);
  const steps = high / low > 500 ? [1] : high / low > 50 ? [1, 3] : [1, 2, 5];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) {
    ticks.push(...steps.map((step) => Number(`${step}e${power}`)));
  }
  return { low, high, ticks: ticks.filter((tick) => tick >= low && tick <= high) };
}

/** Round times from `from` to `to`, no more than `most`. @type {(from: number, to: number, most: number) => number[]} */
export function timeTicks(from, to, most) {
  const least = (to - from) / most;
  const step = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].find((it) => it > least) ?? Math.ceil(least / 3600) * 3600;
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Where a percentile lies on an axis that gives each further nine the same room: 0.99 is at 2. @param {number} share */
export const nines = (share) => -Math.log10(1 - share);

/** The time from one point to the next, where none is left out. @param {{time: number}[]} points */
export const period = (points) => Math.min(...points.slice(1).map((point, index) => point.time - points[index].time));
