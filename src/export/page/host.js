// This host: its ports, and what doctor finds.

import { h } from "./dom.js";
import { capital, count, plural, portName, words } from "./format.js";
import { badge, card, empty, fields, fold, note, prose } from "./widgets.js";

/**
 * @import { Snapshot } from "./api.js"
 * @import { Check, PortSnapshot } from "./types.js"
 * @import { View } from "./dom.js"
 * @import { State } from "./main.js"
 */

const PORT_TONES = /** @type {const} */ ({ ready: "good", starting: "idle", paused: "idle", failed: "bad" });

/** Worst first. */
const CHECK_TONES = /** @type {const} */ ({ fail: "bad", warn: "warn", unknown: "idle", pass: "good" });

/** @type {Record<string, string>} */
const ENGINES = {
  gpu: "A CUDA kernel posts each ping and rings the NIC's doorbell.",
  "gpu-assisted": "A CUDA kernel posts each ping, and a CPU thread rings the doorbell.",
  "gpu-proxy": "A CUDA kernel times each ping, and a CPU thread posts it.",
  cpu: "A CPU thread posts and times each ping.",
};

const MPS = {
  client: "It is an MPS client, so its kernels run beside those of the other clients.",
  alone: "It is not an MPS client, so its kernels take turns on the GPU with those of other programs.",
};

/** Each cause once, with all that it rules out. @param {PortSnapshot} port */
const fallbacks = ({ fallbacks }) =>
  [...new Set(fallbacks.map(({ cause }) => cause.message))].map((message) => {
    const rungs = fallbacks.filter(({ cause }) => cause.message === message).map(({ rung }) => rung);
    return h("p", {}, h("strong", {}, `Not ${rungs.join(", ")}: `), prose(message));
  });

/** @type {(port: PortSnapshot, open: boolean) => View} */
function port(port, open) {
  const { environment, counters, state, problem } = port;
  const seen = Object.entries(counters?.events ?? {}).filter(([, number]) => number > 0);
  const engine = environment && `${environment.engine} engine · ${environment.memory} memory · ${environment.fabric}`;
  return h(
    "details.port",
    { key: portName(port), open: open || state === "failed" },
    h(
      "summary",
      {},
      badge(PORT_TONES[state], capital(state)),
      h("strong", {}, portName(port)),
      h("span.note", {}, engine),
      environment?.mps === true && h("span.chip", {}, "MPS client"),
    ),
    problem && h("p", {}, prose(capital(problem.message))),
    environment && h("p", {}, ENGINES[String(environment.engine)]),
    environment && typeof environment.gpu === "number" && h("p", {}, environment.mps ? MPS.client : MPS.alone),
    fallbacks(port),
    seen.length > 0 &&
      h("p", {}, h("strong", {}, "NIC counters: "), seen.map(([kind, n]) => plural(n, words(kind))).join(", ")),
    counters &&
      counters.saturated.length > 0 &&
      h("p", {}, h("strong", {}, "Stuck at their maximum: "), counters.saturated.join(", ")),
    h("div.flow", {}, fields(environment)),
  );
}

/** @param {Snapshot} snapshot */
export const ports = ({ ports }) =>
  card(
    "ports",
    "Ports and engines",
    note(plural(ports.length, "port")),
    ports.length > 0 ? ports.map((it) => port(it, ports.length <= 2)) : empty("This host has no RDMA port."),
  );

/** @param {Check[]} checks */
const findings = (checks) =>
  h(
    "ul.items",
    {},
    checks.map(({ id, status, detail, fix }) =>
      h(
        "li",
        { key: id },
        h("div.line", {}, badge(CHECK_TONES[status], capital(status)), h("strong", {}, id)),
        h("p", {}, prose(detail)),
        fix && note(h("strong", {}, "Fix: "), prose(fix)),
      ),
    ),
  );

/** @param {State} state */
export function doctor({ snapshot, doctor: { checks, failure } }) {
  if (!checks)
    return card("doctor", "Doctor", null, empty(failure ? `No findings: ${failure}.` : "Examining this host…"));
  const [fail, warn, unknown, pass] = Object.keys(CHECK_TONES).map((it) =>
    checks.filter(({ status }) => status === it),
  );
  return card(
    "doctor",
    "Doctor",
    note(`${count(fail.length)} failed, ${plural(warn.length, "warning")}`),
    snapshot?.demo &&
      fail.length + warn.length > 0 &&
      h("p.notice.idle", { key: "demo" }, "This is what the host lacks for real measurements. The demo runs without."),
    fail.length + warn.length > 0 ? findings([...fail, ...warn]) : empty("Nothing to fix."),
    fold("others", `${count(pass.length)} passed, ${count(unknown.length)} unknown`, findings([...pass, ...unknown])),
  );
}
