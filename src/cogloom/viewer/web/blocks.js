// Draws the blocks of a report. Python has worded them and worked out their figures: see viewer/blocks.py.
import { h, link } from "dom";
import { has } from "api";
import { interval, scatter } from "charts";
import { notice, pill, section, table } from "parts";
import { drawTrend } from "trend";

const SELECTORS = {
  bold: "b",
  muted: "span.muted",
  problem: "span.problem",
  range: "span.range",
  tag: "span.tag",
  paragraph: "p",
  lead: "p.lead",
  aside: "p.muted",
  warning: "p.problem",
  heading: "h4",
};
const DIFF_LINES = { "+": "ins", "-": "del", "@": "span.muted" };

/** Links to a run, or to a visit in it. A saved page that lacks the run shows only the text. */
export function runLink(text, ...place) {
  const [runId] = place;
  if (!runId || !has(`runs/${runId}`)) return text;
  return link(["run", ...place], text);
}

/** Links to two runs side by side. A saved page that lacks either shows nothing. */
export function compareLink(text, ...runIds) {
  if (!runIds.every((runId) => runId && has(`runs/${runId}`))) return null;
  return link(["compare", ...runIds], text);
}

function evalLink(id) {
  return has(`evals/${id}`) ? link(["eval", id], id) : id;
}

function drawStyled({ style, body }) {
  if (style === "pill") return pill(body.join(""));
  if (style === "notice") return notice(drawBlock(body));
  return h(SELECTORS[style], drawBlock(body));
}

const DRAWERS = {
  styled: drawStyled,
  section: ({ title, body }) => section(drawBlock(title), drawBlock(body)),
  table: ({ head, rows }) => table(head, drawBlock(rows)),
  diff: ({ lines }) => h("pre.diff", lines.map((line) => h(DIFF_LINES[line[0]] ?? "span", line))),
  bar: (bar) => interval(bar.value, bar.interval, bar.low, bar.high),
  scatter_plots: ({ plots }) => h(".abreast", plots.map(({ title, points }) => h("", h("h4", title), scatter(points)))),
  trend: drawTrend,
  eval_link: ({ id }) => evalLink(id),
  run_link: ({ text, place }) => runLink(text, ...place),
  compare_link: ({ text, runs }) => compareLink(text, ...runs),
};

/** Turns a block into elements. Text stays text, and a list stays a list. */
export function drawBlock(block) {
  if (block == null || typeof block === "string") return block;
  if (Array.isArray(block)) return block.map(drawBlock);
  return DRAWERS[block.kind](block);
}
