// The table of pairs, and its filter.

import { h } from "./dom.js";
import { count, plural, portName } from "./format.js";
import { isPair, troubled } from "./health.js";
import { HEALTH } from "./states.js";
import { lately } from "./leads.js";
import { FIGURES, STATUS, table } from "./table.js";
import { card, empty, note, scroller } from "./widgets.js";

/**
 * @import { Pair, Snapshot } from "./api.js"
 * @import { View } from "./dom.js"
 * @import { Actions, State } from "./main.js"
 * @import { Column } from "./table.js"
 */

/** @type {Column<Pair>[]} */
const COLUMNS = [
  STATUS,
  {
    title: "Peer",
    classes: "peer",
    order: (pair) => pair.peer,
    cell: ({ peer, peer_zone }, link) => [link(peer), peer_zone && h("small", {}, peer_zone)],
  },
  { title: "From", classes: "from", order: portName, cell: portName },
  { title: "Probe", classes: "probe", order: (pair) => pair.probe, cell: (pair) => pair.probe },
  ...FIGURES,
];

/** Whether a pair holds every word of the filter. @type {(pair: Pair, filter: string) => boolean} */
function matches(pair, filter) {
  const texts = [pair.peer, pair.peer_zone, portName(pair), pair.probe, pair.engine, HEALTH[pair.health].label];
  const terms = filter.toLowerCase().split(/\s+/);
  return terms.every((term) => texts.some((text) => text?.toLowerCase().includes(term)));
}

/** @type {(snapshot: Snapshot, state: State, actions: Actions) => View} */
export function pairs(snapshot, state, actions) {
  const { filter, onlyTroubled } = state.choices;
  const all = state.series.filter(isPair);
  const shown = all.filter((pair) => (!onlyTroubled || troubled(pair)) && matches(pair, filter));
  const number = shown.length < all.length ? `${count(shown.length)} of ` : "";
  const tools = h(
    "div.tools",
    {},
    h("input", {
      type: "search",
      value: filter,
      placeholder: "Filter by peer, zone, port or probe",
      "aria-label": "Filter pairs",
      oninput: (event) => actions.rearrange({ filter: event.target.value }),
    }),
    h(
      "button",
      {
        type: "button",
        "aria-pressed": onlyTroubled,
        onclick: () => actions.rearrange({ onlyTroubled: !onlyTroubled }),
      },
      `In trouble (${count(all.filter(troubled).length)})`,
    ),
  );
  return card(
    "pairs",
    "Pairs",
    [note(`${number}${plural(all.length, "pair")}, ${lately(snapshot)}`), tools],
    shown.length > 0 ? scroller("Pairs", table(shown, COLUMNS, state, actions)) : empty("No pair matches."),
  );
}
