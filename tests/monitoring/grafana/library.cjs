// Asks Grafana's own library, and prints the answer as JSON.
//
//   node library.cjs names        the units, matchers and transformations that it knows
//   node library.cjs transform    reads [{rows, transformations}], and gives each table's columns

if (!("navigator" in globalThis)) Object.assign(globalThis, { navigator: { languages: ["en"] } });
const { readFileSync } = require("node:fs");
const grafana = require("@grafana/data");

const transformers = Object.values(grafana.standardTransformers);

/** @param {{rows: object[], transformations: import("@grafana/data").DataTransformerConfig[]}} table */
function transform({ rows, transformations }) {
  let frames = [grafana.arrayToDataFrame(rows)];
  for (const { id, options } of transformations) {
    const transformer = /** @type {import("@grafana/data").DataTransformerInfo} */ (
      transformers.find((it) => it.id === id)
    );
    const operator = transformer.operator({ ...transformer.defaultOptions, ...options }, { interpolate: (it) => it });
    operator(require("rxjs").of(frames)).subscribe((result) => (frames = result));
  }
  const [frame] = frames;
  return Object.fromEntries(frame.fields.map((it) => [grafana.getFieldDisplayName(it, frame), it.values]));
}

function names() {
  return {
    units: Object.keys(grafana.getValueFormatterIndex()),
    matchers: grafana.fieldMatchers.list().map((it) => it.id),
    transformations: transformers.map((it) => it.id),
  };
}

const answer = process.argv[2] === "names" ? names() : JSON.parse(readFileSync(0, "utf8")).map(transform);
console.log(JSON.stringify(answer));
