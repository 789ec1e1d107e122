// An eval, a benchmark or a tuning: its figures, its cases, and what they show on the graph.
import { fill, h } from "dom";
import { get, watchStamp } from "api";
import { blameSection, lightBlame } from "blame";
import { drawBlock } from "blocks";
import { caseSection, changedCases } from "cases";
import { heatmap, lines } from "charts";
import { lightCoverage } from "coverage";
import { loadMarks } from "curation";
import { count, notice, pill, section, table, when } from "parts";
import { Picture } from "picture";

/** Draws a suite's report, with what got worse near the top. */
function drawReport({ report, blame }, place) {
  const drawComparison = (comparison) =>
    section(drawBlock(comparison.title), drawBlock(comparison.figures), changedCases(comparison, place));
  return [
    drawBlock(report.scores),
    report.baselines.map(drawComparison),
    blame && blameSection(blame, place),
    report.ablations.map(drawComparison),
    drawBlock(report.variant_table),
    report.variants.map(drawComparison),
    drawBlock(report.closing),
  ];
}

function drawBenchmark({ name, sections, grids, notes }) {
  const drawTable = ([head, ...rows]) => table(head, rows);
  const [[firstTitle, firstRows], ...rest] = sections;
  const subject = firstTitle.slice(firstTitle.indexOf(": ") + 2);
  return [
    notes.filter((note) => !note.startsWith("Eval ")).map((note) => notice(note)),
    section(`Measured: ${subject}`, drawTable(firstRows)),
    h(".abreast", grids.map((grid) => section(grid.title, name === "drift" && lines(grid), heatmap(grid)))),
    h(".abreast", rest.map(([title, rows]) => section(title, drawTable(rows)))),
  ];
}

function statusNotices({ eval_id: id, status, tuning, unreadable }) {
  const isTuning = tuning !== undefined;
  const howToGoOn = isTuning ? "Give the same command to go on." : `Go on with --resume ${id}`;
  return [
    status === "running" && notice("It is still running. Its figures come when it ends."),
    status === "interrupted" && notice(`It did not end. ${howToGoOn}`),
    unreadable > 0 && notice(`${count(unreadable, "case")} could not be read.`),
  ];
}

export async function evalView({ signal, place }, id) {
  const [first, marksFor] = await Promise.all([get(`evals/${encodeURIComponent(id)}`), loadMarks()]);
  const title = h(".title");
  const side = h(".side");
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
    fill(title, h("h1", data.name), pill(data.status), h("code.muted", data.eval_id), started);
    fill(side,
      statusNotices(data),
      data.tuning && drawBlock(data.tuning.report),
      data.benchmark && drawBenchmark(data.benchmark),
      data.report && drawReport(data, place),
      data.lists && caseSection(data.lists, place, marksFor));
    panes.classList.toggle("two", Boolean(data.picture));
    if (!side.parentElement) panes.append(side);
    if (data.picture) {
      if (!graph.parentElement) panes.append(graph);
      drawGraph();
    }
  }

  watchStamp(signal, `evals/${first.eval_id}`, {}, first, draw);
  return h(".workspace", h("header.head", title), panes);
}
