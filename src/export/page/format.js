// Figures as text. What is unknown is a dash, never 0.

/**
 * @import { Figure } from "./api.js"
 * @import { Quantiles, SlowPing } from "./types.js"
 */

export const DASH = "–";

/** @type {(figure: Figure) => figure is number} */
export const known = (figure) => Number.isFinite(figure);

/** @type {[string, number][]} */
const UNITS = [
  ["s", 1],
  ["ms", 1e-3],
  ["µs", 1e-6],
  ["ns", 1e-9],
];

/**
 * Three digits and a unit. A `round` figure, such as a deadline, has no trailing zeros.
 * @param {Figure} seconds
 */
export function duration(seconds, round = false) {
  if (!known(seconds)) return DASH;
  const rounded = Number(seconds.toPrecision(3));
  const [unit, size] = UNITS.find(([, size]) => Math.abs(rounded) >= size) ?? UNITS[3];
  const digits = (rounded / size).toPrecision(3);
  return `${round || unit === "ns" || digits.includes("e") ? Number(digits) : digits}\u00a0${unit}`;
}

/** A time that may be only a lower bound. @type {(seconds: Figure, isLowerBound: boolean) => string} */
export const atLeast = (seconds, isLowerBound) => `${isLowerBound ? "≥\u00a0" : ""}${duration(seconds)}`;

/** The time of a slow ping or cycle. @param {Pick<SlowPing, "rtt_seconds" | "at_least" | "estimated">} ping */
export const slowTime = ({ rtt_seconds, at_least, estimated }) =>
  estimated ? `about\u00a0${duration(rtt_seconds)}` : atLeast(rtt_seconds, at_least);

/** @type {(seconds: Figure, of: Quantiles) => boolean} */
export const isLowerBound = (seconds, { at_least_from }) =>
  known(seconds) && known(at_least_from) && seconds >= at_least_from;

/** One figure of a distribution. @type {(seconds: Figure, of: Quantiles) => string} */
export const quantile = (seconds, of) => atLeast(seconds, isLowerBound(seconds, of));

/**
 * Rounded down, so that a miss never reads as 100%.
 * @param {Figure} share
 */
export function percent(share) {
  if (!known(share)) return DASH;
  if (share === 0 || share === 1) return `${share * 100}%`;
  // 0.29 * 1e4 is a hair under 2900.
  return `${(Math.min(Math.floor(share * 1e4 + 1e-9), 9999) / 100).toFixed(2)}%`;
}

/** A share that was chosen, such as an objective, with all its digits. @param {number} share */
export const exactPercent = (share) => `${Number((share * 100).toPrecision(10))}%`;

/** @param {Figure} number */
export const count = (number) => (known(number) ? number.toLocaleString("en-US") : DASH);

/** @type {(number: number, noun: string) => string} */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Figure} number */
export const ratio = (number) => (known(number) ? `${number.toFixed(number < 10 ? 2 : 0)}×` : DASH);

/** @param {number} size */
export const bytes = (size) => (size % 1024 ? `${count(size)}\u00a0B` : `${count(size / 1024)}\u00a0KiB`);

/** A length of time in the largest unit that it fills twice. @param {number} seconds */
export function span(seconds) {
  /** @type {[string, number][]} */
  const units = [
    ["days", 86400],
    ["h", 3600],
    ["min", 60],
  ];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))}\u00a0${unit}`;
}

/**
 * A time of day, with its date unless that is the date of `now`. It is in UTC, as the times in the daemon's own sentences are.
 * @param {number} time
 */
export function clock(time, now = time) {
  const [date, today] = [time, now].map((seconds) => new Date(seconds * 1000));
  const [day, digits] = date.toISOString().split(/[T.]/);
  if (today.toISOString().startsWith(day)) return digits;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" })} ${digits}`;
}

/** One of the daemon's identifiers as words. @param {string} identifier */
export const words = (identifier) => identifier.replaceAll(/[-_]/g, " ");

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {{device: string, port: string | number}} port */
export const portName = ({ device, port }) => `${device}:${port}`;

/** @param {{device: string, port: string, peer: string}} pair */
export const pairName = (pair) => `${portName(pair)} → ${pair.peer}`;

/** @param {{name: string} | {device: string, port: string, peer: string, probe: string}} series */
export const seriesName = (series) =>
  "name" in series ? `loop ${series.name}` : `${pairName(series)}, ${series.probe}`;

/** Like `clock`, to the millisecond. @type {(time: number, now: number) => string} */
export const exactClock = (time, now) =>
  `${clock(time, now)}.${String(new Date(time * 1000).getMilliseconds()).padStart(3, "0")}`;

/** Spells out the characters that would turn the text around them backwards, or not show. @param {string} text */
export const printable = (text) =>
  text.replace(
    /[\u00ad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g,
    (letter) => `\\u{${letter.charCodeAt(0).toString(16)}}`,
  );
