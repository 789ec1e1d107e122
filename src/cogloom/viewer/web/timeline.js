// A long list of rows, of which only those in sight exist, with one of them selected.
import { fill, h } from "dom";
import { count, dotted, duration, grouped, keyName, oneLine, pill } from "parts";

const HEIGHT = 52;
const STEPS = {
  ArrowDown: 1,
  ArrowRight: 1,
  j: 1,
  ArrowUp: -1,
  ArrowLeft: -1,
  k: -1,
  PageDown: 10,
  PageUp: -10,
  Home: -1e9,
  End: 1e9,
};

export class Timeline {
  length = 0;
  selected = -1;

  /** `onSelect` is told of every selection, and `onPick` of those that the person makes. */
  constructor(signal, rowAt, onSelect, onPick) {
    this.rowAt = rowAt;
    this.onSelect = onSelect;
    this.onPick = onPick;
    this.rows = h(".rows");
    const attributes = { role: "listbox", tabindex: 0, "aria-label": "Visits", onscroll: () => this.draw() };
    this.element = h(".timeline", attributes, this.rows);
    new ResizeObserver(() => this.#reveal()).observe(this.element);
    addEventListener("keydown", (event) => this.#step(event), { signal });
  }

  #step(event) {
    if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (!Object.hasOwn(STEPS, event.key) || event.target.closest?.("input, textarea, select, dialog")) return;
    event.preventDefault();
    this.pick(this.selected + STEPS[event.key]);
  }

  pick(at) {
    this.select(at);
    this.onPick();
  }

  select(at) {
    if (!this.length) return;
    this.selected = Math.min(Math.max(at, 0), this.length - 1);
    this.#reveal();
    this.onSelect(this.selected);
  }

  #reveal() {
    const { element } = this;
    this.rows.style.height = `${this.length * HEIGHT}px`;
    const top = (this.selected - 1) * HEIGHT;
    const bottom = (this.selected + 2) * HEIGHT - element.clientHeight;
    element.scrollTop = Math.min(Math.max(element.scrollTop, bottom), Math.max(top, 0));
    this.draw();
  }

  draw() {
    const first = Math.max(Math.floor(this.element.scrollTop / HEIGHT) - 5, 0);
    const last = Math.min(first + Math.ceil(this.element.clientHeight / HEIGHT) + 12, this.length);
    this.rows.style.height = `${this.length * HEIGHT}px`;
    const rows = [];
    for (let at = first; at < last; at++) rows.push(this.#drawRow(at));
    fill(this.rows, rows);
    this.element.setAttribute("aria-activedescendant", `row-${this.selected}`);
  }

  #drawRow(at) {
    const attributes = {
      id: `row-${at}`,
      role: "option",
      "aria-selected": String(at === this.selected),
      "aria-posinset": at + 1,
      "aria-setsize": this.length,
      style: { top: `${at * HEIGHT}px`, height: `${HEIGHT}px` },
      onclick: () => this.pick(at),
    };
    return h(".row", attributes, this.rowAt(at));
  }
}

const lastOf = (events, type) => events.findLast((event) => event.type === type);

/** Says what an executor stopped for: the actions that wait for a verdict, or else its last words. */
function gistOfStop(entries) {
  const made = new Set(entries.filter((entry) => entry.kind === "returned").map((entry) => entry.round));
  const waiting = entries.filter((entry) => entry.kind === "called" && !made.has(entry.round));
  const calls = waiting.flatMap((entry) => entry.actions.map((at) => entry.reply.tool_calls[at]));
  if (calls.length) return `Proposes ${calls.map((call) => `${call.name}(${call.arguments})`).join(", ")}`;
  return entries.at(-1).text ?? "Made its calls";
}

/** Says in a few words what a visit did. */
function gistOf({ verdict, update, events, error, way, isGoing, isWaiting }) {
  if (error) return error;
  if (isWaiting) return "Waiting for a person";
  if (isGoing) return "Running…";
  if (!way) return "Did not end";
  if (lastOf(events, "item_finished")) return gistOfItems(events.filter((event) => event.type === "item_finished"));
  if (verdict) return gistOfVerdict(verdict);
  if (update.plan) return count(update.plan.length, "step");
  if (update.findings?.length) return update.findings.map((finding) => finding.quality ?? finding.text).join("; ");
  if (update.answer) return update.answer;
  if (update.cogloom_transcript?.length) return gistOfStop(update.cogloom_transcript);
  const recalled = lastOf(events, "recalled");
  if (recalled) return `Recalled ${count(recalled.lines.length, "line")}`;
  const compacted = lastOf(events, "compacted");
  if (compacted) return `${compacted.original_tokens} → ${count(compacted.compacted_tokens, "token")}`;
  if (lastOf(events, "assessed")) {
    const texts = events.flatMap((event) => event.learned ?? []).map((item) => item.text);
    return `Learned: ${texts.join(" ") || "nothing"}`;
  }
  const probed = lastOf(events, "probed");
  if (probed) return gistOfProbe(probed);
  return Object.entries(update).map(([key, value]) => `${keyName(key)}: ${oneLine(value)}`).join(", ");
}

function gistOfItems(endings) {
  const items = count(endings.at(-1).total, "item");
  const failed = endings.filter((ending) => ending.error).length;
  return failed ? `${items}, of which ${failed} failed` : items;
}

function gistOfVerdict({ rules, proposed, recommendation, progress_assessment: assessment }) {
  if (!rules?.length || proposed === recommendation) return assessment;
  const overriding = rules.filter((rule) => rule !== "weak_evidence");
  return `${overriding.join(", ")} overrode ${proposed?.toLowerCase() ?? "the reply"}`;
}

function gistOfProbe({ passed, value, arms, error }) {
  if (error != null) return error;
  if (arms) return `Stands ready: ${oneLine(arms)}`;
  if (value != null) return value;
  return passed === false ? "Failed" : "";
}

const numberOf = (scope) => scope.split("/").at(-1);

function branchTag(visit) {
  const before = visit.after.map(numberOf).join(", ");
  return h("span.tag", before ? `branch, after ${before}` : "branch");
}

export function visitRow(visit) {
  const name = visit.probe ?? visit.node.split("/").slice(visit.depth).join("/");
  const cost = dotted(
    visit.tokens > 0 && `${grouped(visit.tokens)} tok`,
    visit.seconds != null && duration(visit.seconds));
  const attributes = {
    class: [visit.probe && "is-probe", visit.error && "has-failed"],
    style: { marginLeft: `${Math.min(visit.depth, 4) * 12}px` },
  };
  return h(".visit", attributes,
    h("span.number", numberOf(visit.scope)),
    h(".title", h("b", name), visit.route && pill(visit.route), h("span.cost", cost)),
    h("span.gist",
      visit.probe && h("span.tag", "probe"),
      visit.item && h("span.tag", `item ${visit.item}`),
      visit.inBranch && branchTag(visit),
      oneLine(gistOf(visit))));
}
