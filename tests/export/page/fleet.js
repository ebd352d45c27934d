// A real snapshot, multiplied to 256 pairs: 8 ports, each to 32 peers.

/** @import { Pair, Snapshot } from "../../../src/export/page/api.js" */

/** @type {(length: number) => number[]} */
const upTo = (length) => [...Array(length).keys()];

/**
 * Every pair is on time, with a median that rises with its peer's number, until `alter` says otherwise.
 * @type {(real: Snapshot, alter?: (pair: Pair) => Partial<Pair> | false) => Snapshot}
 */
export function fleet(real, alter = () => ({})) {
  const ports = upTo(8).map((rail) => ({ ...real.ports[0], device: `mlx5_${rail}` }));
  const pairs = upTo(32).flatMap((number) =>
    ports.map(({ device }) => {
      const peer = `gpu-${number + 1}`;
      const median = (6 + number / 10) * 1e-6;
      /** @type {Pair} */
      const pair = {
        ...real.pairs[0],
        id: `${device} ${peer}`,
        device,
        peer,
        peer_zone: `rack${Math.floor(number / 8) + 1}`,
        state: "up",
        health: "ok",
        concerns: [],
        objective: 0.999,
        deadline_seconds: 50e-6,
        baseline: null,
        window: { met: 9600, missed: 0, unjudged: 0 },
        rtt_seconds: {
          ...real.pairs[0].rtt_seconds,
          min: 5e-6,
          median,
          p90: 1e-5,
          p99: 2e-5,
          p999: 3e-5,
          max: 4e-5,
          samples: 9600,
        },
      };
      return { ...pair, ...alter(pair) };
    }),
  );
  const verdict = { ...real.verdict, title: "As the daemon says", text: "" };
  const inTrouble = pairs.filter(({ health }) => health !== "ok");
  const leads = { worst: (inTrouble[0] ?? pairs[0]).id, place: null, in_trouble: inTrouble.length, change: null };
  return { ...real, demo: null, verdict, leads, ports, pairs, loops: [], slowest: [] };
}
