// Turns Prometheus's answers into the data frames that a panel is given, as Grafana's server and app do.

import * as grafana from "@grafana/data";
import { of } from "rxjs";

const { FieldType } = grafana;

const number = (text) => Number(text.replace("Inf", "Infinity"));

function lines(target, result, step) {
  return result.map(({ metric, value, values = [value] }) => {
    const name = target.legendFormat?.replace(/{{(\w+)}}/g, (_, label) => metric[label] ?? "");
    const times = values.map(([time]) => time * 1000);
    const numbers = values.map(([, text]) => (text === "NaN" ? null : number(text)));
    return grafana.createDataFrame({
      refId: target.refId,
      fields: [
        { name: "Time", type: FieldType.time, values: times, config: { interval: step * 1000 } },
        { name: "Value", type: FieldType.number, values: numbers, labels: metric, config: { displayNameFromDS: name } },
      ],
    });
  });
}

function table(target, result, alone) {
  const labels = [...new Set(result.flatMap((it) => Object.keys(it.metric)))].sort();
  const column = (name, type, cell) => ({ name, type, values: result.map(cell) });
  return grafana.createDataFrame({
    refId: target.refId,
    fields: [
      column("Time", FieldType.time, (it) => it.value[0] * 1000),
      ...labels.map((label) => column(label, FieldType.string, (it) => it.metric[label] ?? "")),
      column(alone ? "Value" : `Value #${target.refId}`, FieldType.number, (it) => number(it.value[1])),
    ],
  });
}

function transform(frames, { id, options }) {
  const transformer = Object.values(grafana.standardTransformers).find((it) => it.id === id);
  const operator = transformer.operator({ ...transformer.defaultOptions, ...options }, { interpolate: (it) => it });
  operator(of(frames)).subscribe((result) => (frames = result));
  return frames;
}

/** The app registers each option of a field. These are the ones that the dashboards use. */
const options = new grafana.FieldConfigOptionsRegistry(() => {
  const ofNumbers = ["min", "max", "decimals"];
  const standard = [...ofNumbers, "unit", "noValue", "color", "thresholds", "mappings", "links"];
  const ofTables = ["width", "minWidth", "align", "cellOptions"];
  const ofGraphs = ["lineWidth", "lineStyle", "showPoints", "fillOpacity", "stacking", "scaleDistribution"];
  const custom = [...ofTables, ...ofGraphs, "axisSoftMin", "axisSoftMax", "axisPlacement"];
  return [...standard, ...custom].map((path) => ({
    id: custom.includes(path) ? `custom.${path}` : path,
    path,
    isCustom: custom.includes(path),
    process: (value) => value,
    shouldApply: (field) => !ofNumbers.includes(path) || field.type === FieldType.number,
  }));
});

/** Puts a row's cells into a link. The dashboard's variables are already in it. */
function replaceVariables(text, scoped) {
  return text.replace(/\${__data\.fields\.(\w+)(:percentencode)?}/g, (_, name, encoded) => {
    const cell = String(grafana.getFieldDisplayValuesProxy(scoped.__dataContext.value)[name]);
    return encoded ? encodeURIComponent(cell) : cell;
  });
}

export function framesOf({ panel, results, step }, theme) {
  const { targets, transformations = [] } = panel;
  const frames = targets.flatMap((target, index) =>
    target.format === "table"
      ? table(target, results[index], targets.length === 1)
      : lines(target, results[index], step),
  );
  const lowestThreshold = (key, value) => (key === "value" && value === null ? -Infinity : value);
  const fieldConfig = JSON.parse(JSON.stringify(panel.fieldConfig), lowestThreshold);
  const data = frames.some((it) => it.length) ? transformations.reduce(transform, frames) : [];
  const settings = { fieldConfig, replaceVariables, theme, timeZone: "utc" };
  const configured = grafana.applyFieldOverrides({ ...settings, data, fieldConfigRegistry: options });
  grafana.cacheFieldDisplayNames(configured);
  return { ...settings, data: configured };
}
