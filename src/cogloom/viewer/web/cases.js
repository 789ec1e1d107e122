// An eval's cases, to search and to sort.
import { fill, h } from "dom";
import { isLive } from "api";
import { runLink } from "blocks";
import { longTable } from "long_table";
import { cut, empty, folded, grouped, isSameData, linkedRow, pill } from "parts";

const LENGTH = 110;
const collator = new Intl.Collator(undefined, { numeric: true });

const drawText = (text) => h(".text", cut(text, LENGTH));

function hasAllWords(row, words) {
  const { name, status, input, output, expected, faults, calls } = row;
  const text = [name, status, input, output, expected, ...faults, ...calls].join("\n").toLowerCase();
  return words.every((word) => text.includes(word));
}

/** Returns each column's name, and what a row is sorted by in it. */
function listColumns({ figure_head: figureHead }) {
  return [
    { name: "Case", keyOf: (row) => row.name },
    { name: "Output", keyOf: (row) => row.output || null },
    ...figureHead.map((name, at) => ({ name, keyOf: (row) => row.figures[at].value })),
  ];
}

/** Sorts rows by a column. Those that have nothing in it come last, whichever the direction. */
function sortRows(rows, { keyOf }, isDescending) {
  const compare = (one, other) => (typeof one === "string" ? collator.compare(one, other) : one - other);
  const known = rows.filter((row) => keyOf(row) != null);
  known.sort((one, other) => compare(keyOf(one), keyOf(other)) * (isDescending ? -1 : 1));
  return [...known, ...rows.filter((row) => keyOf(row) == null)];
}

function outcomeMark(fallsShort) {
  if (fallsShort) return h("span.outcome.failed", { role: "img", "aria-label": "fell short" }, "✕");
  return h("span.outcome.passed", { role: "img", "aria-label": "passed" }, "✓");
}

/** Folds a case's tool calls. They are open if a word that is searched for is in them. */
function drawCalls({ run_id: runId, calls, call_summary: summary }, words) {
  if (!calls.length) return null;
  const isFound = calls.some((call) => words.some((word) => call.toLowerCase().includes(word)));
  return folded(`calls ${runId} ${isFound}`, summary, () => calls.map(drawText), isFound);
}

function drawRow(row, words, marksFor) {
  const drawFigure = ({ text, falls_short: fallsShort }) => h("span.range", { class: fallsShort && "problem" }, text);
  return linkedRow([
    outcomeMark(row.falls_short),
    [runLink(row.name, row.run_id), h(".muted", drawText(row.input))],
    [
      row.status && pill(row.status),
      drawText(row.output),
      row.faults.map((fault) => h(".problem", drawText(fault))),
      row.expected && h(".text.muted", "Expected: ", cut(row.expected, LENGTH)),
      drawCalls(row, words),
    ],
    ...row.figures.map(drawFigure),
    row.run_id && marksFor(row.run_id),
  ]);
}

/**
 * Shows one list of cases. There is a list for each variant and ablation, and a menu to choose among them.
 * It stays on the page while the rest is drawn again, so that what is being typed is not disturbed.
 */
export class CaseList {
  #title = h("h3");
  #menu = h("select", { "aria-label": "Whose cases", onchange: () => this.#choose() });
  #search = h("input.wide", {
    type: "search",
    "aria-label": "Search the cases",
    placeholder: "Words of the input, the output, a tool call or an error",
    oninput: () => this.#type(),
  });
  #results = h(".cases");
  #lists;
  element = h("section.block", { hidden: true }, this.#title, h(".filters", this.#menu, this.#search), this.#results);

  /** `askForAll` is called when a list that was cut short is searched or sorted. */
  constructor(place, marksFor, askForAll) {
    Object.assign(this, { place, marksFor, askForAll });
    this.#search.value = place.search ?? "";
  }

  show(lists) {
    if (isSameData(lists, this.#lists)) return;
    this.#lists = lists;
    this.element.hidden = false;
    this.#menu.hidden = lists.length < 2;
    const drawOption = ({ name }) => h("option", { selected: name === this.#list.name }, name ?? "the whole graph");
    fill(this.#menu, lists.map(drawOption));
    this.#draw();
  }

  get #list() {
    return this.#lists.find((list) => list.name === this.place.list) ?? this.#lists[0];
  }

  #choose() {
    this.place.list = this.#lists[this.#menu.selectedIndex].name;
    this.#draw();
  }

  #type() {
    this.place.search = this.#search.value;
    this.#draw();
  }

  /** A column's first click sorts it upwards, its second downwards, and its third puts the worst cases first again. */
  #sortBy(at) {
    const { sort } = this.place;
    if (sort?.at !== at) this.place.sort = { at, isDescending: false };
    else this.place.sort = sort.isDescending ? null : { at, isDescending: true };
    this.#draw();
  }

  #drawHead(columns) {
    const { sort } = this.place;
    const drawButton = ({ name }, at) => h("button.sorts", { "data-key": name, onclick: () => this.#sortBy(at) },
      name,
      sort?.at === at && h("span", { role: "img", "aria-label": sort.isDescending ? "descending" : "ascending" },
        sort.isDescending ? " ↓" : " ↑"));
    return ["", ...columns.map(drawButton), ""];
  }

  #noteCut({ cases, total }) {
    if (cases.length === total) return null;
    this.askForAll();
    const others = isLive ? "The others are on their way." : "A saved page has no more.";
    return h("p.notice", `This is of the first ${grouped(cases.length)} of ${grouped(total)} cases. ${others}`);
  }

  #draw() {
    const list = this.#list;
    const columns = listColumns(list);
    const words = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const { sort } = this.place;
    let items = words.length ? list.cases.filter((row) => hasAllWords(row, words)) : list.cases;
    if (columns[sort?.at]) items = sortRows(items, columns[sort.at], sort.isDescending);
    fill(this.#title, list.title, words.length > 0 && ` · ${grouped(items.length)} found`);
    const note = (words.length > 0 || sort) && this.#noteCut(list);
    if (!items.length) {
      fill(this.#results, note, empty(list.total ? "No case matches" : "No case has ended yet"));
      return;
    }
    fill(this.#results, note, longTable(this.place, {
      key: `cases ${list.name}`,
      first: 100,
      head: this.#drawHead(columns),
      items,
      drawRow: (row) => drawRow(row, words, this.marksFor),
      total: words.length ? items.length : list.total,
      redraw: () => this.#draw(),
    }));
  }
}
