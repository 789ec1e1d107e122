// An eval's cases, and those that changed against something else.
import { h } from "dom";
import { compareLink, drawBlock, runLink } from "blocks";
import { count, cut, empty, figure, grouped, inputOf, linkedRow, pill, section, table, toLine } from "parts";

const LENGTH = 110;
const CASE_HEAD = ["", "Case", "Input", "Output", "Expected", "Scores"];

const textCell = (value) => h(".text", value == null ? "" : cut(toLine(value), LENGTH));
const errorCell = (error) => h(".problem", textCell(error));

/** Draws the first rows of a long table, and a button for more. `total` also counts those that were not sent. */
function longTable(place, { key, first, head, items, drawRow, total }) {
  place.rows ??= {};
  const most = place.rows[key] ?? first;
  function showMore() {
    place.rows[key] = most * 5;
    place.redraw();
  }
  let footer = null;
  if (items.length > most) {
    footer = h("button", { onclick: showMore }, `Show more of the ${grouped(total)}`);
  } else if (total > items.length) {
    footer = h("p.muted", `The other ${grouped(total - items.length)} are in the eval's report.`);
  }
  return [table(head, items.slice(0, most).map(drawRow)), footer];
}

function sideCell({ tags, error, output }) {
  return error ? errorCell(error) : [drawBlock(tags), textCell(output)];
}

function changeRow({ id, change, input, before, after }) {
  return [
    h("span.outcome", { class: change === "regressed" ? "failed" : "passed" }, change),
    runLink(id, after.run_id),
    textCell(inputOf(input)),
    sideCell(before),
    sideCell(after),
    compareLink("Compare", before.run_id, after.run_id),
  ];
}

export function changedCases({ title, heading, head, changes, regressed, improved, lacks_cases: lacksCases }, place) {
  if (lacksCases) {
    return h("p.muted", "This eval did not keep its baseline's cases. Run it again to see which changed.");
  }
  if (!changes.length) return h(".changed", h("h4", heading));
  const key = JSON.stringify(title);
  const total = regressed + improved;
  const rows = longTable(place, { key, first: 10, head, items: changes, drawRow: changeRow, total });
  return h(".changed", h("h4", heading), rows);
}

function scoreLine({ name, score, reason, error, falls_short: fallsShort }) {
  const text = `${name.replace(/^_/, "")} ${figure(score)}`;
  if (!fallsShort) return h("p", text);
  const why = error ?? reason;
  return h("p.problem", text, why && [": ", cut(why, LENGTH)]);
}

function outcomeMark(fallsShort) {
  if (fallsShort) return h("span.outcome.failed", { role: "img", "aria-label": "fell short" }, "✕");
  return h("span.outcome.passed", { role: "img", "aria-label": "passed" }, "✓");
}

function caseRow(row, marksFor) {
  const runId = row.run_ids.at(-1);
  const hasOddStatus = !row.error && row.status !== "completed";
  const scores = row.error ? errorCell(row.error) : row.results.map(scoreLine);
  return linkedRow([
    outcomeMark(row.falls_short),
    runLink(row.name, runId),
    textCell(inputOf(row.input)),
    [hasOddStatus && pill(row.status), textCell(row.output)],
    textCell(row.ground_truth),
    [scores, runId && marksFor(runId)],
  ]);
}

/** Draws one list of cases. There is a list for each variant and ablation, and a menu to choose among them. */
export function caseSection(lists, place, marksFor) {
  const { name, cases, total, short } = lists.find((list) => list.name === place.list) ?? lists[0];
  function choose({ target }) {
    place.list = lists[target.selectedIndex].name;
    place.redraw();
  }
  const options = lists.map((list) => h("option", { selected: list.name === name }, list.name ?? "the whole graph"));
  const menu = lists.length > 1 && h("select", { "aria-label": "Whose cases", onchange: choose }, options);
  const title = `${count(total, "case")}, of which ${short} fell short`;
  if (!total) return section(title, menu, empty("No case has ended yet"));
  const drawRow = (row) => caseRow(row, marksFor);
  const rows = longTable(place, { key: `cases ${name}`, first: 100, head: CASE_HEAD, items: cases, drawRow, total });
  return section(title, menu, h(".cases", rows));
}
