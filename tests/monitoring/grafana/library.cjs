// Prints the units, matchers and transformations that Grafana's own library knows, as JSON.

if (!("navigator" in globalThis)) Object.assign(globalThis, { navigator: { languages: ["en"] } });
const grafana = require("@grafana/data");

const names = {
  units: Object.keys(grafana.getValueFormatterIndex()),
  matchers: grafana.fieldMatchers.list().map((it) => it.id),
  transformations: Object.values(grafana.standardTransformers).map((it) => it.id),
};
console.log(JSON.stringify(names));
