// Lines or dots over one axis.

import { el, formatNumber, svg } from "./dom.js";

const WIDTH = 300, HEIGHT = 150;

function buildAxis(values, log) {
  const scale = log ? Math.log10 : (value) => value;
  let low = Infinity, high = -Infinity;
  for (const value of values) [low, high] = [Math.min(low, scale(value)), Math.max(high, scale(value))];
  if (!(high > low)) [low, high] = [low - 1, high + 1];
  const decade = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((k) => k * decade).find((size) => size >= (high - low) / 5);
  const spacing = log ? Math.max(1, step) : step;
  const ticks = [];
  for (let k = Math.ceil(low / spacing); k * spacing <= high; k++) {
    ticks.push(log ? 10 ** (k * spacing) : k * spacing);
  }
  return { ticks, normalize: (value) => (scale(value) - low) / (high - low) };
}

/** `lines` holds a list of values, or nulls, for each name. */
export function createChart({ x, lines, x_label, y_label, dots }, logTime = false) {
  const isPlottable = (value, k) => value != null && x[k] != null && (!logTime || x[k] > 0);
  const values = Object.values(lines).flatMap((line) => line.filter(isPlottable));
  if (!values.length) return el("p", { class: "note" }, "There are no values here.");
  const xAxis = buildAxis(x.filter(isPlottable), logTime), yAxis = buildAxis(values, false);
  const toScreenX = (value) => (xAxis.normalize(value) * WIDTH).toFixed(1);
  const toScreenY = (value) => ((1 - yAxis.normalize(value)) * HEIGHT).toFixed(1);
  const buildPath = (line) => line.map((value, k) => {
    if (!isPlottable(value, k)) return "";
    const point = `${toScreenX(x[k])},${toScreenY(value)}`;
    return dots || !isPlottable(line[k - 1], k - 1) ? `M${point}h0` : `L${point}`;
  }).join("");
  return el("div", { class: "chart" },
    svg("svg", { viewBox: `-54 -8 ${WIDTH + 68} ${HEIGHT + 42}`, role: "img", "aria-label": `${y_label} against ${x_label}` },
      xAxis.ticks.map((tick) => [
        svg("path", { class: "grid", d: `M${toScreenX(tick)},0v${HEIGHT}` }),
        svg("text", { x: toScreenX(tick), y: HEIGHT + 14, "text-anchor": "middle" }, formatNumber(tick))]),
      yAxis.ticks.map((tick) => [
        svg("path", { class: "grid", d: `M0,${toScreenY(tick)}h${WIDTH}` }),
        svg("text", { x: -5, y: Number(toScreenY(tick)) + 4, "text-anchor": "end" }, formatNumber(tick))]),
      svg("text", { x: WIDTH / 2, y: HEIGHT + 30, "text-anchor": "middle" }, x_label),
      svg("text", { transform: `translate(-43 ${HEIGHT / 2}) rotate(-90)`, "text-anchor": "middle" }, y_label),
      Object.values(lines).map((line, k) =>
        svg("path", { class: `line series-${k % 8} ${dots ? "dots" : ""}`, d: buildPath(line) }))),
    el("div", { class: "legend" }, Object.keys(lines).map((name, k) =>
      el("span", {}, el("i", { class: `series-${k % 8}` }), name))));
}
