// Draws dashboards in headless Chromium. Each line of the input is a dashboard with Prometheus's answers, as JSON, and
// each line of the output is what was seen. If a dashboard names a `picture`, a PNG is written there.

import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";
import { chromium } from "playwright-core";

const here = dirname(fileURLToPath(import.meta.url));
/** The page's requests are answered from memory, and none leaves the browser. */
const ORIGIN = "http://grafana.test";
const [HEADER, ROW] = [60, 38];

/** Two of the library's imports need what the app's own bundler does. */
const STAND_INS = {
  "react-router-dom": "export const useHistory = () => ({}), Route = null;",
  "react-custom-scrollbars-2": 'export { Scrollbars as default } from "react-custom-scrollbars-2/lib/index.js";',
};
const standIns = {
  name: "stand-ins",
  setup(bundler) {
    const filter = new RegExp(`^(${Object.keys(STAND_INS).join("|")})$`);
    bundler.onResolve({ filter }, ({ path }) => ({ path, namespace: "stand-in" }));
    bundler.onLoad({ filter, namespace: "stand-in" }, ({ path }) => ({ contents: STAND_INS[path], resolveDir: here }));
  },
};

const { outputFiles } = await build({
  entryPoints: [join(here, "board.jsx")],
  outdir: "/",
  write: false,
  bundle: true,
  jsx: "automatic",
  define: { "process.env.NODE_ENV": '"production"', global: "window" },
  // The code editors are loaded on demand, which no panel does.
  external: ["monaco-editor", "@monaco-editor/*", "@codemirror/*"],
  plugins: [standIns],
  logLevel: "error",
});
const files = Object.fromEntries(outputFiles.map((it) => [it.path, it.text]));
files["/"] = `<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="board.css">
<body style="margin: 0"><script src="board.js"></script>`;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-lcd-text"],
});
const page = await browser.newPage({ timezoneId: "UTC", locale: "en-GB" });
page.setDefaultTimeout(180_000);
const errors = [];
const keep = (error) => void errors.push(error.stack);
page.on("pageerror", keep);
await page.route("**", (route) => {
  const { pathname } = new URL(route.request().url());
  const [, icon] = pathname.match(/(img\/icons\/[\w/-]+\.svg)$/) ?? [];
  if (icon) return route.fulfill({ path: join(here, "../node_modules/@grafana/ui/dist/public", icon) });
  return route.fulfill(pathname in files ? { body: files[pathname] } : { status: 404 });
});
await page.goto(ORIGIN);

for await (const line of createInterface({ input: process.stdin })) {
  const { picture, rows, width } = JSON.parse(line);
  // A table is drawn only while it is in view.
  await page.setViewportSize({ width, height: HEADER + rows * ROW });
  const panels = await page.evaluate((text) => window.draw(JSON.parse(text)), line).catch(keep);
  if (picture) await page.screenshot({ path: picture });
  console.log(JSON.stringify({ panels, errors: errors.splice(0) }));
}
await browser.close();
