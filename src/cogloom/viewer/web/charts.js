// Intervals, heatmaps, lines and scatter plots.
import { h, s } from "dom";
import { table } from "parts";

const DASHES = ["", "7 4", "2 4", "10 3 2 3"];
const SHAPES = [
  "M-4,0a4,4 0 1 0 8,0a4,4 0 1 0 -8,0",
  "M-4,-4h8v8h-8Z",
  "M0,-5L5,4L-5,4Z",
  "M0,-5L5,0L0,5L-5,0Z",
  "M0,5L5,-4L-5,-4Z",
  "M-4,-5L5,0L-4,5Z",
  "M4,-5L-5,0L4,5Z",
];
const LINES_FRAME = { width: 560, height: 240, left: 44, edge: 30 };
const SCATTER_FRAME = { width: 400, height: 190, left: 40, edge: 24 };

export const seriesClass = (index) => `series.s${index % 7}`;
export const drawSample = (index, ...parts) => s(`svg.${seriesClass(index)}`, { viewBox: "0 0 36 12" }, parts);

/** Draws a series' mark at a point. Past the seventh, each colour comes again with another shape. */
export function drawMark(index, point, { scale = 1, isHollow = false } = {}) {
  const shape = SHAPES[(index + Math.floor(index / 7)) % SHAPES.length];
  return s("path", { d: shape, class: isHollow && "hollow", transform: `translate(${point}) scale(${scale})` });
}

/** Draws a value and its interval, on a scale from `low` to `high`. */
export function interval(value, bounds, low, high) {
  const x = (number) => 6 + ((Math.min(Math.max(number, low), high) - low) / (high - low)) * 148;
  return s("svg.interval", { viewBox: "0 0 160 16", "aria-hidden": "true" },
    s("line.rule", { x1: 6, x2: 154, y1: 8, y2: 8 }),
    low < 0 && s("line.zero", { x1: x(0), x2: x(0), y1: 0, y2: 16 }),
    bounds && s("line.span", { x1: x(bounds[0]), x2: x(bounds[1]), y1: 8, y2: 8 }),
    value != null && s("circle", { cx: x(value), cy: 8, r: 4 }));
}

export function heatmap({ corner, columns, rows }) {
  function drawCell({ share, text }) {
    const cell = h("td.heat", share == null ? "no data" : text);
    cell.style.setProperty("--share", `${Math.round((share ?? 0) * 100)}%`);
    return cell;
  }
  const drawnRows = Object.entries(rows).map(([name, cells]) => h("tr", h("th", name), cells.map(drawCell)));
  const element = table([corner, ...columns], drawnRows);
  element.classList.add("heatmap");
  return element;
}

/** Draws a line for each row. Each has its own shape and dash, and is nudged sideways so that none hides another. */
export function lines({ corner, columns, rows }) {
  const { width, height, left, edge } = LINES_FRAME;
  const series = Object.entries(rows);
  const across = (at) => (columns.length > 1 ? at / (columns.length - 1) : 0.5);
  const x = (at) => left + 24 + across(at) * (width - left - edge - 24);
  const y = (share) => 12 + (1 - share) * (height - 12 - edge);
  const drawLine = (index, points) => s("polyline", { points, "stroke-dasharray": DASHES[index % DASHES.length] });

  function drawSeries([, cells], index) {
    const nudge = (index - (series.length - 1) / 2) * 6;
    const points = [];
    for (const [at, { share }] of cells.entries()) {
      if (share != null) points.push([x(at) + nudge, y(share)]);
    }
    const marks = points.map((point) => drawMark(index, point));
    return s(`g.${seriesClass(index)}`, drawLine(index, points.join(" ")), marks);
  }

  const rules = [0, 0.25, 0.5, 0.75, 1].map((level) => [
    s("line.rule", { x1: left, x2: width, y1: y(level), y2: y(level) }),
    s("text.tick", { x: left - 8, y: y(level) + 4 }, `${level * 100}%`),
  ]);
  const tickEvery = Math.ceil(columns.length / 8);
  const ticks = columns.map((name, at) =>
    at % tickEvery === 0 && s("text.tick.under", { x: x(at), y: height - 8 }, `${corner} ${name}`));
  const key = series.map(([name], index) =>
    h("span", drawSample(index, drawLine(index, "0,6 36,6"), drawMark(index, [18, 6])), name));
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The same figures as the table below" };
  return h(".lines", s("svg", frame, rules, ticks, series.map(drawSeries)), h(".key", key));
}

/** Draws named points. One that would cover others is drawn as a ring around them. */
export function scatter({ title, points, x_axis: xAxis, y_axis: yAxis }) {
  const { width, height, left, edge } = SCATTER_FRAME;
  const x = (value) => left + (value / xAxis.end) * (width - left - edge);
  const y = (value) => 20 + (1 - value / yAxis.end) * (height - 20 - edge);
  const placed = [];

  function drawPoint(point, index) {
    if (point.x == null || point.y == null) return null;
    const centre = [x(point.x), y(point.y)];
    const covered = placed.filter((other) => Math.hypot(other[0] - centre[0], other[1] - centre[1]) < 8).length;
    placed.push(centre);
    const isPartial = point.y_of_rest != null;
    return s(`g.${seriesClass(index)}`, { class: covered > 0 && "ring" },
      isPartial && s("line.rest", { x1: centre[0], x2: centre[0], y1: centre[1], y2: y(point.y_of_rest) }),
      drawMark(index, centre, { scale: 1.3 + 1.1 * covered, isHollow: isPartial || covered > 0 }),
      s("title", point.name));
  }

  const rules = [0, 0.5, 1].map((share, at) => [
    s("line.rule", { x1: left, x2: width - edge, y1: y(share * yAxis.end), y2: y(share * yAxis.end) }),
    s("text.tick", { x: left - 8, y: y(share * yAxis.end) + 4 }, yAxis.ticks[at]),
    s("text.tick.under", { x: x(share * xAxis.end), y: height - 6 }, xAxis.ticks[at]),
  ]);
  const key = points.map(({ name, note, y_of_rest: rest }, index) => h("span",
    drawSample(index, drawMark(index, [28, 6], { isHollow: rest != null })), name, h("span.muted", note && `, ${note}`)));
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The same figures as the table above" };
  return [h("h4", title), h(".lines", s("svg.scatter", frame, rules, points.map(drawPoint)), h(".key", key))];
}
