// The daemon's routes, and short names for the types of their JSON. What is unknown is null.

/** @import * as Daemon from "./types.js" */

/**
 * @typedef {number | null | undefined} Figure
 * @typedef {Record<string, string | number | boolean | null | undefined>} Fields
 * @typedef {Omit<Daemon.SnapshotResponse, "pairs"> & {pairs: Pair[]}} Snapshot
 * @typedef {Daemon.PairSnapshot & Daemon.CountsByName & Partial<Daemon.Method>} Pair A pair has its method once it has connected.
 * @typedef {Daemon.LoopSnapshot} Loop
 * @typedef {Pair | Loop} Series
 */

/** The daemon is well, and does not take the token that the browser has. */
export class Unauthorized extends Error {}

/**
 * Rejects with a message for the reader.
 * @param {string} route
 * @param {{method?: string, seconds?: number}} options
 */
async function request(route, { method = "GET", seconds = 10 } = {}) {
  // Not the document's own URL, which may hold the credentials that fetch refuses.
  const url = new URL(route, location.origin + location.pathname);
  const signal = AbortSignal.timeout(seconds * 1000);
  const response = await fetch(url, { method, signal, cache: "no-store" }).catch(() => {
    throw new Error(signal.aborted ? `no answer within ${seconds} s` : "the connection failed");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Unauthorized("the token is not accepted");
  const plain = response.headers.get("content-type")?.startsWith("text/plain");
  const words = plain ? (await response.text()).trim().slice(0, 200) : response.statusText;
  throw new Error(`HTTP ${response.status}${words && `: ${words}`}`);
}

/** @returns {Promise<Snapshot>} */
export const getSnapshot = async () => (await request("api/v1/snapshot")).json();

/** @type {(id: string) => Promise<Daemon.Details>} */
export const getCurves = async (id) => (await request(`api/v1/pair?${new URLSearchParams({ id })}`)).json();

/** @returns {Promise<{checks: Daemon.Check[]}>} */
export const getDoctor = async () => (await request("api/v1/doctor", { seconds: 60 })).json();

/** @param {string} fault */
export const inject = (fault) => request(`-/inject?${new URLSearchParams({ fault })}`, { method: "POST" });
