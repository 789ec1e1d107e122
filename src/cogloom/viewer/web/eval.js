// An eval, a benchmark or a tuning: its figures, its cases, and what they show on the graph.
import { address, fill, h, link } from "dom";
import { get, isLive, watchStamp } from "api";
import { blameSection, lightBlame } from "blame";
import { drawBlock } from "blocks";
import { CaseList } from "cases";
import { lightCoverage } from "coverage";
import { loadMarks } from "curation";
import { longTable } from "long_table";
import { pill, section, when } from "parts";
import { Picture } from "picture";

function drawChanges({ title, heading, head, rows, total }, place) {
  const shape = { key: JSON.stringify(title), first: 10, head, items: rows, total, redraw: place.redraw };
  const drawRow = (row) => drawBlock(row.cells);
  return h(".changed", h("h4", heading), total > 0 && longTable(place, { ...shape, drawRow }));
}

/** Draws a suite's report, with what got worse near the top. */
function drawReport({ report, blame }, place) {
  const drawComparison = (comparison) =>
    section(drawBlock(comparison.title), drawBlock(comparison.figures), drawChanges(comparison, place));
  return [
    drawBlock(report.scores),
    report.baselines.map(drawComparison),
    blame && blameSection(blame, place),
    report.ablations.map(drawComparison),
    drawBlock(report.variant_table),
    report.variants.map(drawComparison),
    drawBlock(report.labels.section),
    drawBlock(report.warnings),
  ];
}

/** Links to the suite's other evals, if it has an earlier one. */
function drawLinks({ eval_id: id, name, previous }) {
  if (!isLive || !previous) return null;
  return [
    link(["compare-evals", previous, id], "Compare with the one before"),
    h("a", { href: address(["evals"], { suite: name }) }, "Over time"),
  ];
}

export async function evalView({ signal, place }, id) {
  const [first, marksFor] = await Promise.all([get(`evals/${encodeURIComponent(id)}`), loadMarks()]);
  const title = h(".title");
  const used = h(".used");
  const query = {};
  const report = h(".report");
  const cases = new CaseList(place, marksFor, () => Object.assign(query, { all_cases: true }));
  const side = h(".side", report, cases.element);
  const caption = h("h3");
  const panes = h(".panes");
  const picture = new Picture(pickNode);
  const graph = h(".coverage", caption, picture.element);
  const showsBlame = () => data.blame && !place.showsCoverage;
  let data;

  function pickNode(node) {
    if (!showsBlame()) return;
    place.blamed = place.blamed === node ? null : node;
    draw(data);
    side.querySelector(".blame").scrollIntoView();
  }

  function switchGraph() {
    place.showsCoverage = !place.showsCoverage;
    drawGraph();
  }

  /** Gives the graph's room to the cases, whose table has a column for each score. */
  function hideOrShowGraph() {
    place.hidesGraph = !place.hidesGraph;
    draw(data);
  }

  function drawGraph() {
    const switchButton = (label) => data.blame && h("button.quiet", { onclick: switchGraph }, label);
    picture.show(data.picture);
    if (showsBlame()) {
      fill(caption, lightBlame(picture, data.blame, place), switchButton("Show the edges taken"));
    } else {
      lightCoverage(picture, data.coverage.edges);
      fill(caption, drawBlock(data.coverage.caption), switchButton("Show the blame"));
    }
  }

  function draw(latest) {
    data = latest;
    place.redraw = () => draw(data);
    document.title = data.name;
    const started = h("span.muted", when(data.started));
    const label = place.hidesGraph ? "Show the graph" : "Hide the graph";
    const graphButton = data.picture && h("button.quiet", { "data-key": "graph", onclick: hideOrShowGraph }, label);
    const links = h(".links", drawLinks(data), graphButton);
    fill(title, h("h1", data.name), pill(data.status), h("code.muted", data.eval_id), started, links);
    fill(used, Object.entries(data.used).map(([name, text]) => h("span", h("span.muted", `${name} `), text)));
    fill(report, drawBlock(data.notices), drawBlock(data.figures), data.report && drawReport(data, place));
    if (data.lists) cases.show(data.lists);
    const showsGraph = Boolean(data.picture) && !place.hidesGraph;
    panes.classList.toggle("two", showsGraph);
    if (!side.parentElement) panes.append(side);
    if (showsGraph) {
      if (!graph.parentElement) panes.append(graph);
      drawGraph();
    } else {
      graph.remove();
    }
  }

  watchStamp(signal, `evals/${first.eval_id}`, query, first, draw);
  return h(".workspace", h("header.head", title, used), panes);
}
