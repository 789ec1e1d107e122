// Draws the blocks of a report. Python has worded them and worked out their figures: see viewer/blocks.py.
import { h, link } from "dom";
import { has } from "api";
import { heatmap, interval, lines, scatter } from "charts";
import { copyButton } from "controls";
import { cut, notice, pill, section, table, when } from "parts";
import { drawTrend } from "trend";
import { drawWordDiff } from "word_diff";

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
  better: "span.outcome.passed",
  worse: "span.outcome.failed",
  changed: "mark",
  quoted: ".quoted",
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
  diff: (diff) => h("pre.diff", diff.lines.map((line) => h(DIFF_LINES[line[0]] ?? "span", line))),
  bar: (bar) => interval(bar.value, bar.interval, bar.low, bar.high),
  text: ({ text, length }) => h(".text", cut(text, length)),
  copy_button: ({ label, text }) => copyButton(label, () => text),
  instant: ({ seconds }) => when(seconds),
  abreast: ({ items }) => h(".abreast", items.map((item) => h("", drawBlock(item)))),
  word_diff: drawWordDiff,
  heatmap,
  lines,
  scatter,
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
