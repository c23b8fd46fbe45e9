// A column against what was varied, or a map for a grid, as wide as the page.

import { h } from "./dom.js";
import { count, dim } from "./parts.js";

const [TOP, BOTTOM, DIGIT] = [26, 40, 8];
const SHADES = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const COLOURS = ["var(--link)", "#e07b00", "#1a9e77", "#d6479e", "#8c6fe0", "#a6761d", "#17a8bd", "var(--dim)"];
const tidy = (value) => String(Number(value.toPrecision(15)));
const widest = ({ ticks }) => DIGIT * Math.max(0, ...ticks.map((tick) => tidy(tick).length));
const distinct = (values) => [...new Set(values)].sort((a, b) => a - b);

function scale(values, from, to, mostTicks, margin = 0.04) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const pad = (high - low) * margin || (high === low ? Math.abs(low) / 10 || 1 : 0);
  [low, high] = [low - pad, high + pad];
  const rough = (high - low) / mostTicks;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max([1, 2, 5, 10].find((factor) => factor * power >= rough) * power, values.every(Number.isInteger) ? 1 : 0);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.min(20, Math.floor(high / step) - first + 1) }, (_, n) => (first + n) * step);
  return Object.assign((value) => Number((from + ((value - low) / (high - low)) * (to - from)).toFixed(1)), { ticks });
}

function shade(part) {
  const at = Math.min(SHADES.length - 2, Math.floor(part * (SHADES.length - 1)));
  const mix = part * (SHADES.length - 1) - at;
  return `rgb(${SHADES[at].map((value, n) => Math.round(value + (SHADES[at + 1][n] - value) * mix))})`;
}

// Each cell reaches half-way to its neighbours.
function edges(values) {
  const sorted = distinct(values);
  const half = (n, way) => Math.abs(sorted[n] - (sorted[n + way] ?? sorted[n - way] ?? sorted[n] + 1)) / 2;
  return new Map(sorted.map((value, n) => [value, [value - half(n, -1), value + half(n, 1)]]));
}

function map(points, x, y, [across, up]) {
  const values = points.map((point) => point[2]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const digits = Math.min(15, Math.max(5, 3 + Math.ceil(Math.log10(Math.abs(high) / (high - low)) || 0)));
  const paths = Map.groupBy(points, (point) => Math.round((63 * (point[2] - low)) / (high - low || 1)));
  const cell = ([px, py]) => `M${x(across.get(px)[0])} ${y(up.get(py)[0])}H${x(across.get(px)[1])}V${y(up.get(py)[1])}H${x(across.get(px)[0])}z`;
  return {
    marks: [...paths].map(([level, own]) => h("path", { key: level, d: own.map(cell).join(""), fill: shade(level / 63), "shape-rendering": "crispEdges" })),
    legend: (label) => h("div", { class: "row dim" }, `${label}:`, h("span", {}, tidy(Number(low.toPrecision(digits)))),
      h("span", { class: "shades", style: `background: linear-gradient(to right, ${SHADES.map((rgb) => `rgb(${rgb})`)})` }),
      h("span", {}, tidy(Number(high.toPrecision(digits))))),
  };
}

function curves(series, x, y) {
  const coloured = (n) => ({ style: `color: ${COLOURS[n]}` });
  const curve = ({ points }, index) => {
    const rises = (way) => points.every((point, n) => !n || way * (point[0] - points[n - 1][0]) >= 0);
    const places = points.map((point) => `${x(point[0])} ${y(point[1])}`);
    return h("g", coloured(index),
      (rises(1) || rises(-1)) && h("path", { class: "line", d: `M${places.join("L")}` }),
      h("path", { class: "points", "stroke-width": points.length > 200 ? 2.5 : 7, d: places.map((place) => `M${place}h0`).join("") }));
  };
  return {
    marks: series.map(curve),
    legend: () => series[0].name && h("div", { class: "row dim" }, series.map(({ name }, n) => h("span", {}, h("span", coloured(n), "● "), name.slice(0, 60)))),
  };
}

export function plot({ labels, series, count: all }) {
  const points = series.flatMap((each) => each.points);
  const isAMap = labels.length === 3;
  const width = Math.min(document.documentElement.clientWidth, 1700) - 58;
  const height = isAMap ? Math.min(460, width) : 240;
  const columns = [0, 1].map((n) => points.map((point) => point[n]));
  const cells = isAMap && columns.map(edges);
  const [xs, ys] = isAMap ? cells.map((each) => [...each.values()].flat()) : columns;
  const y = scale(ys, height - BOTTOM, TOP, 5, isAMap ? 0 : 0.08);
  // The margins and the number of ticks leave room for every digit of the labels.
  const across = (from, to, mostTicks) => scale(xs, from, to, mostTicks, isAMap ? 0 : 0.03);
  const room = widest(across(0, width, Math.max(3, width / 110)));
  const [left, right] = [Math.max(64, widest(y) + 10, room / 2), Math.max(14, room / 2)];
  const x = across(left, width - right, Math.max(2, Math.min(Math.max(3, width / 110), (width - left - right) / (room + DIGIT))));
  const { marks, legend } = isAMap ? map(points, x, y, cells) : curves(series, x, y);
  return h("div", { key: labels.join(), class: "plot" },
    h("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${labels.at(-1)} against ${labels.slice(0, -1).join(" and ")}, ${all} points` },
      x.ticks.map((tick) => [h("path", { class: "grid", d: `M${x(tick)} ${TOP}V${height - BOTTOM}` }),
        h("text", { x: x(tick), y: height - BOTTOM + 16, "text-anchor": "middle" }, tidy(tick))]),
      y.ticks.map((tick) => [h("path", { class: "grid", d: `M${left} ${y(tick)}H${width - right}` }),
        h("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, tidy(tick))]),
      h("text", { class: "label", x: 0, y: 14 }, labels[1]),
      h("text", { class: "label", x: (left + width) / 2, y: height - 4, "text-anchor": "middle" }, labels[0]),
      marks),
    legend(labels[2]),
    points.length < all && dim(isAMap ? `The first ${count(points.length)} of ${count(all)} cells.` : `Of ${count(all)} points, the lowest and highest of each stretch are drawn.`));
}
