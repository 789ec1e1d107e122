// Figures over time. Python has worked them out: see viewer/trends.py.
import { address, h, s } from "dom";
import { drawMark, drawSample, seriesClass } from "charts";
import { when } from "parts";

const WIDTH = 520;
const HEIGHT = 170;
const [LEFT, RIGHT, TOP, BOTTOM] = [54, 12, 22, 24];
const LETTER = 6; // About the width of one in a tick.

const nameColumn = ({ label }) => (typeof label === "number" ? when(label) : label);

/** Writes a column's label briefly: an instant as its time of day, if all are on one day, and otherwise as its day. */
function makeTickWriter(columns) {
  const days = new Set(columns.map(({ label }) => new Date(label * 1000).toDateString()));
  const form = days.size === 1 ? { timeStyle: "short" } : { month: "short", day: "numeric" };
  return ({ label }) => (typeof label === "number" ? new Date(label * 1000).toLocaleString(undefined, form) : label);
}

/** Writes each text at its place from the left, unless it would run into the one before. */
function drawTexts(selector, y, placed) {
  let taken = -Infinity;
  return placed.map(({ text, x }) => {
    const half = (text.length * LETTER) / 2;
    const middle = Math.min(Math.max(x, half), WIDTH - half);
    if (middle - half < taken + 8) return null;
    taken = middle + half;
    return s(selector, { x: middle, y }, text);
  });
}

export function drawTrend({ title, columns, axis, series }) {
  const band = (WIDTH - LEFT - RIGHT) / columns.length;
  const x = (at) => LEFT + (at + 0.5) * band;
  const y = (value) => TOP + (1 - Math.min(value / axis.end, 1)) * (HEIGHT - TOP - BOTTOM);

  function drawSeries({ points }, index) {
    const nudge = (index - (series.length - 1) / 2) * Math.min(6, band / series.length); // So that none hides another.
    const parts = [];
    for (const [at, point] of points.entries()) {
      if (!point) continue;
      const across = x(at) + nudge;
      const next = points[at + 1];
      const [low, high] = point.interval ?? [];
      parts.push(
        point.interval && s("line.span", { x1: across, x2: across, y1: y(low), y2: y(high) }),
        next && s("line.step", { x1: across, x2: across + band, y1: y(point.value), y2: y(next.value) }),
        drawMark(index, [across, y(point.value)], { scale: band < 12 ? 0.6 : 1, isHollow: point.is_partial }));
    }
    return s(`g.${seriesClass(index)}`, parts);
  }

  function drawColumn(column, at) {
    const figures = series.map(({ name, points }) => `${name}: ${points[at]?.text ?? "no data"}`);
    const words = [nameColumn(column), column.event, ...figures].filter(Boolean).join("\n");
    const area = s("rect", { x: x(at) - band / 2, y: TOP - 6, width: band, height: HEIGHT - TOP - BOTTOM + 12 });
    if (!column.place.length) return s("g.column", s("title", words), area);
    return s("a.column", { href: address(column.place, column.query) }, s("title", words), area);
  }

  const rules = axis.ticks.map((text, at) => {
    const level = y((at * axis.end) / (axis.ticks.length - 1));
    return [
      s("line.rule", { x1: LEFT, x2: WIDTH - RIGHT, y1: level, y2: level }),
      s("text.tick", { x: LEFT - 8, y: level + 4 }, text),
    ];
  });
  const writeTick = makeTickWriter(columns);
  const ticks = columns.map((column, at) => ({ text: writeTick(column), x: x(at) }));
  const newTicks = ticks.filter(({ text }, at) => text !== ticks[at - 1]?.text);
  const events = columns.map(({ event }, at) => ({ text: event, x: x(at) - band / 2 })).filter(({ text }) => text);
  const drawKey = ({ name }, index) => h("span", drawSample(index, drawMark(index, [28, 6])), name);
  return h("figure.trend",
    h("h4", title),
    s("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": title },
      rules,
      events.map((event) => s("line.event", { x1: event.x, x2: event.x, y1: TOP - 6, y2: y(0) })),
      drawTexts("text.tick.under", 11, events),
      drawTexts("text.tick.under", HEIGHT - 6, newTicks),
      series.map(drawSeries),
      columns.map(drawColumn)),
    series.length > 1 && h(".key", series.map(drawKey)));
}
