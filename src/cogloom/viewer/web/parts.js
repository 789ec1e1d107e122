// The small pieces that every view shares.
import { address, h } from "dom";
import { unfolded } from "place";

const MARKS = {
  continue: "→",
  replan: "↺",
  escalate: "!",
  terminate: "■",
  completed: "✓",
  passed: "✓",
  running: "●",
  waiting: "?",
  escalated: "!",
  failed: "✕",
  limit: "■",
  interrupted: "–",
  cancelled: "–",
};
const LONG = 1200;
const KEY_NAMES = new Map([["cogloom_reviews", "plans sent back"], ["cogloom_transcript", "transcript"], ["bench_task", "task"]]);

/** Rounds as Python does, which takes an exact half to the even digit. */
function rounded(number, digits) {
  const exact = number.toFixed(digits + 60);
  const kept = exact.slice(0, -60).replace(/\.$/, "");
  const isHalfAfterEven = /^50*$/.test(exact.slice(-60)) && /[02468]$/.test(kept);
  return isHalfAfterEven ? kept : number.toFixed(digits);
}

export const grouped = (number) => number.toLocaleString("en");
export const figure = (number) => (number == null ? "–" : rounded(number, 2));
export const keyName = (key) => KEY_NAMES.get(key) ?? key;
export const isSameData = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Joins notes with dots, and leaves out any that are missing. */
export const dotted = (...notes) => notes.filter(Boolean).join(" · ");

export function count(number, noun, plural = `${noun}s`) {
  return `${grouped(number)} ${number === 1 ? noun : plural}`;
}

/** Returns text as it is, and any other value as indented JSON. */
export function asText(value) {
  if (typeof value === "string") return value;
  return JSON.stringify(value, null, 2) ?? "";
}

/** Returns text as it is, and any other value as JSON on one line. */
export function toLine(value) {
  if (typeof value === "string") return value;
  return JSON.stringify(value) ?? "";
}

export function duration(seconds) {
  if (seconds < 1) return `${rounded(seconds * 1000, 0)} ms`;
  if (seconds < 120) return `${rounded(seconds, 1)} s`;
  return `${rounded(seconds / 60, 0)} min`;
}

export function when(time) {
  const date = new Date(typeof time === "number" ? time * 1000 : time);
  return date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** Draws a verdict, route or status. Each has a mark of its own as well as a colour. */
export function pill(name) {
  const kind = name.toLowerCase();
  if (!Object.hasOwn(MARKS, kind)) return h("span.pill", name);
  return h("span.pill", { class: kind }, h("span.mark", { "aria-hidden": "true" }, MARKS[kind]), name);
}

export function section(title, ...children) {
  return h("section.block", h("h3", title), children);
}

/** Says that there is nothing to show. A line of help that begins with "$ " is a command. */
export function empty(title, ...help) {
  const drawLine = (line) => (line.startsWith("$ ") ? h("code", line.slice(2)) : h("p", line));
  return h(".empty", h("h2", title), help.map(drawLine));
}

export function options(labelForAll, names) {
  return [h("option", { value: "" }, labelForAll), names.map((name) => h("option", { value: name }, name))];
}

export const notice = (...children) => h("p.notice", { role: "status" }, children);

/** Shows the start of a long text, and a button for all of it. */
export function cut(text, length) {
  if (text.length <= length * 1.2) return text;
  const element = h("span");
  function draw(isWhole) {
    function onclick() {
      unfolded.set(text, !isWhole);
      draw(!isWhole);
    }
    const button = (label) => h("button.quiet.more", { onclick }, label);
    if (isWhole) element.replaceChildren(`${text} `, button("Show less"));
    else element.replaceChildren(`${text.slice(0, length)}… `, button(`Show all ${grouped(text.length)} characters`));
  }
  draw(unfolded.get(text));
  return element;
}

/** Shows a value exactly as it was, with what is long folded. */
export const exact = (value) => h("pre", cut(asText(value), LONG));

/**
 * Makes a fold, whose contents are made when it is first opened.
 * By its key, it is as the person left it wherever it is drawn again.
 */
export function folded(key, summary, makeContents, startsOpen = false) {
  const remember = () => unfolded.set(key, !details.open);
  const attributes = { "data-key": key, open: unfolded.get(key) ?? startsOpen };
  const details = h("details", attributes, h("summary", { onclick: remember }, summary));
  function fillOnce() {
    const isFilled = details.children.length > 1;
    if (details.open && !isFilled) details.append(h(".folded", makeContents()));
  }
  details.addEventListener("toggle", fillOnce);
  fillOnce();
  return details;
}

/** Says which part of a long list this is and, given the parts of its address, links to the rest. */
export function pager({ page, size, skip, total }, parts, query, [back, on] = ["Newer", "Older"]) {
  const linkTo = (number, label) => parts && h("a", { href: address(parts, { ...query, page: number }) }, label);
  const last = Math.min(skip + size, total);
  return h(".pager",
    page > 1 && linkTo(page - 1, back),
    h("span.muted", `${grouped(skip + 1)} to ${grouped(last)} of ${grouped(total)}`),
    last < total && linkTo(page + 1, on));
}

const plainRow = (cells) => h("tr", cells.map((cell) => h("td", cell)));

/** Makes a table. Each row is a list of cells, or a finished element. */
export function table(head, rows) {
  const drawnRows = rows.map((row) => (row instanceof Element ? row : plainRow(row)));
  return h(".scrolls", h("table", h("thead", h("tr", head.map((name) => h("th", name)))), h("tbody", drawnRows)));
}

/** Makes a row that leads where the link in it does. */
export function linkedRow(cells) {
  const row = plainRow(cells);
  row.classList.toggle("leads", Boolean(row.querySelector("a")));
  row.addEventListener("click", (event) => {
    const isOnAControl = event.target.closest("a, input, button");
    const isSelectingText = !getSelection().isCollapsed;
    if (!isOnAControl && !isSelectingText) row.querySelector("a")?.click();
  });
  return row;
}
