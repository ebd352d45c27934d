// Takes docs/images/status-page.png: the demo as it comes, then a tail spike. It needs optipng and an idle machine.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { launch, says, withPage } from "./browser.js";
import { demo } from "./daemon.js";

const path = join(import.meta.dirname, "../../../docs/images/status-page.png");
const daemon = await demo({});
// The browser would take the demo's cores, so it comes last.
await sleep(60_000);
await daemon.order("-/inject?fault=tail-spike");
await sleep(30_000);
const browser = await launch();
await withPage(browser, daemon.url, {}, async (page) => {
  await says(page, "#since", "It began");
  const box = await page.locator(".panels").boundingBox();
  const clip = { x: 0, y: 0, width: 1280, height: box ? box.y + box.height + 1 : 900 };
  await page.screenshot({ path, fullPage: true, clip });
});
await Promise.all([browser.close(), daemon.stop()]);
execFileSync("optipng", ["-quiet", "-o2", path]);
