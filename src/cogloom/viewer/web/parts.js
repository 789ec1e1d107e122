// The small pieces that every view shares.
import { h } from "dom";

const MARKS = {
  continue: "→", replan: "↺", escalate: "!", terminate: "■",
  completed: "✓", passed: "✓", running: "●", waiting: "?", escalated: "!", failed: "✕", limit: "■", interrupted: "–", cancelled: "–",
};
const LONG = 1200;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const figure = (number) => (number == null ? "–" : number.toFixed(2));
export const signed = (number, digits = 2) => (number == null ? "–" : `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(digits)}`);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2) ?? "");
export const oneLine = (value) => (typeof value === "string" ? value : JSON.stringify(value) ?? "").slice(0, 300);

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export function when(time) {
  const date = new Date(typeof time === "number" ? time * 1000 : time);
  return date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** A verdict, route or status. Each has a mark of its own as well as a colour. */
export function pill(name) {
  const kind = Object.hasOwn(MARKS, name.toLowerCase()) ? name.toLowerCase() : null;
  return h("span.pill", { class: kind }, kind && h("span.mark", { "aria-hidden": "true" }, MARKS[kind]), name);
}

export function section(title, ...children) {
  return h("section.block", h("h3", title), children);
}

export function empty(title, ...help) {
  return h(".empty", h("h2", title), help.map((line) => (line.startsWith("$ ") ? h("code", line.slice(2)) : h("p", line))));
}

export const notice = (...children) => h("p.notice", { role: "status" }, children);

/** Exactly as it was, with what is long folded. */
export function exact(value) {
  const text = asText(value);
  if (text.length <= LONG) return h("pre", text);
  const more = h("button.quiet", `Show all ${text.length.toLocaleString("en")} characters`);
  const whole = h("pre", text.slice(0, LONG), "…\n", more);
  more.addEventListener("click", () => (whole.textContent = text));
  return whole;
}

/** Its contents are made when it is first opened. */
export function folded(summary, contents, isOpen = false) {
  const details = h("details", { open: isOpen }, h("summary", summary), isOpen && contents());
  if (!isOpen) details.addEventListener("toggle", () => details.append(h("", contents())), { once: true });
  return details;
}

export function table(head, rows) {
  const row = (cells) => (cells instanceof Element ? cells : h("tr", cells.map((cell) => h("td", cell))));
  return h(".scrolls", h("table", h("thead", h("tr", head.map((name) => h("th", name)))), h("tbody", rows.map(row))));
}

/** A row that leads where the link in it does. */
export function linkedRow(cells) {
  const row = h("tr", cells.map((cell) => h("td", cell)));
  row.classList.toggle("leads", Boolean(row.querySelector("a")));
  row.addEventListener("click", (event) => event.target.closest("a, input") || row.querySelector("a")?.click());
  return row;
}
