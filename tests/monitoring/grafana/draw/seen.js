// What a person sees in a panel: its words, its colours, its links and the ticks of its axes.

const context = CanvasRenderingContext2D.prototype;
const { clearRect, fillText, setLineDash } = context;
context.clearRect = function (...area) {
  this.canvas.texts = [];
  clearRect.apply(this, area);
};
context.setLineDash = function (dashes) {
  this.canvas.dashed ||= dashes.length > 0;
  setLineDash.call(this, dashes);
};
context.fillText = function (text, ...place) {
  (this.canvas.texts ??= []).push({ text, left: this.textAlign === "right" });
  fillText.call(this, text, ...place);
};

/** The name of a signal colour, or nothing for grey, blue and transparent. */
function named(colour) {
  const [red, green, blue, alpha = 1] = colour.match(/[\d.]+/g).map(Number);
  if (alpha < 0.5 || Math.max(red, green) - Math.min(green, blue) < 60) return "";
  if (green > red) return "green";
  return green > blue + 40 ? "orange" : "red";
}

/** That of the element's background, or else of its text. */
function colourOf(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const text = walker.nextNode()?.parentElement ?? element;
  return named(getComputedStyle(element).backgroundColor) || named(getComputedStyle(text).color);
}

export function seen(panel) {
  const all = (selector, within = panel) => [...within.querySelectorAll(selector)];
  const content = panel.querySelector('[data-testid*="panel content"]');
  const headers = all("[role=columnheader]");
  const cell = (it) => ({ text: it.innerText.trim(), colour: colourOf(it), link: it.querySelector("a")?.href ?? "" });
  const rows = all("[role=row]")
    .map((row) => all("[role=gridcell]", row))
    .filter((cells) => cells.length);
  const edge = content.getBoundingClientRect().right + 1;
  return {
    title: panel.dataset.panel,
    text: content.innerText.trim(),
    colour: colourOf(content),
    columns: headers.map((it) => it.innerText.trim()),
    hidden: headers.filter((it) => it.getBoundingClientRect().right > edge).map((it) => it.innerText.trim()),
    rows: rows.map((cells) => cells.map(cell)),
    ticks: (panel.querySelector("canvas")?.texts ?? []).filter((it) => it.left).map((it) => it.text),
    dashed: panel.querySelector("canvas")?.dashed ?? false,
    legend: all("li").map((it) => it.innerText.trim()),
  };
}
