// A dashboard, of Grafana's own components on Grafana's grid. The bar of variables is a plain stand-in.

import { ThemeContext, createTheme, dateTime, getFieldDisplayValues } from "@grafana/data";
import { BigValue, GlobalStyles, PanelChrome, TimeSeries } from "@grafana/ui";
import { TableNG } from "@grafana/ui/unstable";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";

import { framesOf } from "./frames.js";
import { seen } from "./seen.js";

const [COLUMNS, ROW, GAP] = [24, 30, 8];
const theme = createTheme({ colors: { mode: "dark" } });
const faint = { color: theme.colors.text.secondary };

const Message = ({ children }) => (
  <div style={{ ...faint, display: "grid", placeItems: "center", height: "100%", fontSize: 18 }}>{children}</div>
);

function Content({ drawn, timeRange, ...size }) {
  const { type, options, fieldConfig } = drawn.panel;
  if (type === "heatmap") return <Message>Grafana's packages have no heat map</Message>;
  const frames = framesOf(drawn, theme);
  if (type === "stat") {
    const [{ display }] = getFieldDisplayValues({ ...frames, reduceOptions: options.reduceOptions });
    return <BigValue {...size} {...options} value={display} theme={theme} />;
  }
  if (!frames.data.length) return <Message>{fieldConfig.defaults.noValue ?? "No data"}</Message>;
  if (type === "table") {
    return <TableNG {...size} data={frames.data[0]} cellHeight={options.cellHeight} enableVirtualization={false} />;
  }
  return <TimeSeries {...size} frames={frames.data} timeRange={timeRange} timeZone="utc" legend={options.legend} />;
}

function Panel({ drawn, width, timeRange }) {
  const { type, title, gridPos } = drawn.panel;
  const column = (width + GAP) / COLUMNS;
  const size = { width: gridPos.w * column - GAP, height: gridPos.h * (ROW + GAP) - GAP };
  const place = { position: "absolute", left: gridPos.x * column, top: gridPos.y * (ROW + GAP) };
  if (type === "row") return <h4 style={{ ...place, paddingTop: 4 }}>{title}</h4>;
  return (
    <div style={place} data-panel={title}>
      <PanelChrome {...size} title={title} padding={type === "table" ? "none" : "md"}>
        {(width, height) => <Content {...{ drawn, timeRange, width, height }} />}
      </PanelChrome>
    </div>
  );
}

function Board({ title, variables, panels, rows, start, end }) {
  const range = { from: dateTime(start * 1000), to: dateTime(end * 1000) };
  return (
    <main style={{ padding: 2 * GAP }}>
      <header style={{ display: "flex", gap: 3 * GAP, alignItems: "baseline", height: 36 }}>
        <h4>{title}</h4>
        {variables.map(([label, text]) => (
          <span key={label}>
            <span style={faint}>{label}</span> {text}
          </span>
        ))}
      </header>
      <div style={{ position: "relative", height: rows * (ROW + GAP) - GAP }}>
        {panels.map((drawn, index) => (
          <Panel key={index} drawn={drawn} width={innerWidth - 4 * GAP} timeRange={{ ...range, raw: range }} />
        ))}
      </div>
    </main>
  );
}

const root = createRoot(document.body.appendChild(document.createElement("div")));
let boards = 0;

/** Draws a dashboard, and resolves to what can be seen in each panel. */
window.draw = async (board) => {
  flushSync(() =>
    root.render(
      <ThemeContext.Provider value={theme}>
        <GlobalStyles />
        <Board key={boards++} {...board} />
      </ThemeContext.Provider>,
    ),
  );
  // A graph is drawn once its legend has been measured.
  const graphs = board.panels.filter((it) => it.panel.type === "timeseries" && it.results.flat().length).length;
  const painted = () => [...document.querySelectorAll("canvas")].filter((it) => it.texts?.length).length;
  for (let frames = 0; frames < 3 || painted() < graphs; frames++) {
    if (frames > 600) throw new Error(`${painted()} of ${graphs} graphs were drawn`);
    await new Promise(requestAnimationFrame);
  }
  return [...document.querySelectorAll("[data-panel]")].map(seen);
};
