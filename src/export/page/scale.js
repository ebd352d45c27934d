// The axes of the charts. Plain logic.

/** @type {(from: [number, number], to: [number, number]) => (value: number) => number} */
export const linear =
  ([a, b], [start, end]) =>
  (value) =>
    Math.round(10 * (start + ((value - a) / (b - a)) * (end - start))) / 10;

/**
 * Round marks for a logarithmic axis of times. The first and the last enclose `values` with some room.
 * @param {number[]} values Above zero, and at least one.
 */
export function logTicks(values) {
  const [low, high] = [Math.min(...values) / 1.1, Math.max(...values) * 1.25];
  const steps = high / low > 300 ? [1] : high / low > 30 ? [1, 3] : [1, 2, 5];
  const all = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.ceil(Math.log10(high)); power++) {
    all.push(...steps.map((step) => Number(`${step}e${power}`)));
  }
  return all.slice(
    all.findLastIndex((tick) => tick <= low),
    all.findIndex((tick) => tick >= high) + 1,
  );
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
