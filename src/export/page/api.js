// The daemon's routes, and the part of their JSON that the page reads. What is unknown is null.

/** @import { Health, Tone } from "./health.js" */

/**
 * @typedef {number | null | undefined} Figure
 * @typedef {{kind: string, message: string}} Fault
 * @typedef {Record<"min" | "median" | "p90" | "p99" | "p999" | "max", Figure> & {samples: number}} Quantiles
 * @typedef {{met: number, missed: number, unjudged?: number}} Tally
 * @typedef {{field: string, old: string | null, new: string | null}} Suspect
 * @typedef {{state: string, suspects: Suspect[], ratios: Record<string, Figure>, reason: string | null}} Baseline
 * @typedef {{flow_label: number, state: string, median_seconds: Figure, miss_ratio: Figure}} Path
 * @typedef {Record<string, string | number | boolean | null>} Fields
 * @typedef {{time: number, length: number}} MissRun
 * @typedef {Record<"longest" | "longest_since_start", MissRun | null> &
 *   {limit: number | null, over_limit: number, latest: MissRun[]}} MissRuns
 * @typedef {{tone: Tone, title: string, text: string, advice?: string | null}} Verdict
 *
 * @typedef {object} Measured What pairs and loops both have.
 * @property {string} id
 * @property {Health} health
 * @property {{what: string, advice: string}[]} concerns
 * @property {Quantiles} [rtt_seconds]
 * @property {Record<"stddev" | "ipdv" | "spread", Figure>} [jitter_seconds]
 * @property {Tally} window
 * @property {number} deadline_seconds
 * @property {number | null} objective
 * @property {MissRuns | null} miss_runs
 * @property {Fields | null} environment
 * @property {Baseline | null} baseline
 *
 * @typedef {object} OfLoop
 * @property {string} name
 * @property {"running" | "stopped" | "damaged"} state
 * @property {Figure} period_seconds
 * @property {Figure} last_cycle_time
 * @property {Tally} cycles Since the start.
 * @property {number} skipped
 * @property {{time: number, outcome: string, rtt_seconds: number}[]} slowest
 *
 * @typedef {object} OfPair
 * @property {string | null} [peer_page]
 * @property {string} device
 * @property {string} port
 * @property {string} peer
 * @property {string} peer_device
 * @property {string} peer_port
 * @property {string} peer_zone
 * @property {string} probe
 * @property {"up" | "connecting" | "unsupported" | "down" | "paused"} state
 * @property {string} op
 * @property {number} size_bytes
 * @property {number} batch
 * @property {string} [engine]
 * @property {string} [peer_engine]
 * @property {string} [fabric]
 * @property {Quantiles} [first_rtt_seconds]
 * @property {Quantiles} [later_rtt_seconds]
 * @property {Record<string, number>} pings
 * @property {Record<string, number>} unsent
 * @property {Record<string, number>} errors
 * @property {Fault | null} last_error
 * @property {number} reconnects
 * @property {Record<"watched" | "displaced" | "completions" | "misordered" | "torn", number>} findings
 * @property {Figure} atomic_penalty_round_trips
 * @property {Path[]} paths
 * @property {Record<"post" | "turnaround" | "transit", Figure> | null} stage_seconds
 *
 * @typedef {Measured & OfPair} Pair
 * @typedef {Measured & OfLoop} Loop
 * @typedef {Pair | Loop} Series
 *
 * @typedef {object} Port
 * @property {string} device
 * @property {number} port
 * @property {"starting" | "ready" | "paused" | "failed"} state
 * @property {Fault | null} problem
 * @property {Fields | null} environment
 * @property {{rung: string, cause: Fault}[]} fallbacks
 * @property {{events: Record<string, number>, saturated: string[]} | null} counters
 *
 * @typedef {{time: number, pair: string, device: string, port: string, peer: string, probe: string,
 *   outcome: string, first: boolean} & Record<`${"rtt" | "post" | "turnaround" | "transit"}_seconds`, Figure>} SlowPing
 * @typedef {{time: number, kind: "error" | "change", subject: string, message: string}} NodeEvent
 *
 * @typedef {object} Snapshot
 * @property {string} node
 * @property {string} zone
 * @property {string} version
 * @property {number} time
 * @property {number} window_seconds
 * @property {string | null} paused_until
 * @property {boolean} config_last_reload_successful
 * @property {{fault: string, faults: string[]} | null} demo
 * @property {Port[]} ports
 * @property {Verdict} verdict
 * @property {Pair[]} pairs
 * @property {Loop[]} loops
 * @property {{name: string, cause: string}[]} refused_loops
 * @property {SlowPing[]} slowest
 * @property {NodeEvent[]} events
 *
 * @typedef {Tally & {time: number, median: Figure, max: Figure}} Point
 * @typedef {{timeline: Point[], percentiles: [number, number][]}} Curves
 * @typedef {{id: string, status: "pass" | "warn" | "fail" | "unknown", detail: string, fix: string}} Check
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

/** @type {(id: string) => Promise<Curves>} */
export const getCurves = async (id) => (await request(`api/v1/pair?${new URLSearchParams({ id })}`)).json();

/** @returns {Promise<{checks: Check[]}>} */
export const getDoctor = async () => (await request("api/v1/doctor", { seconds: 60 })).json();

/** @param {string} fault */
export const inject = (fault) => request(`-/inject?${new URLSearchParams({ fault })}`, { method: "POST" });
