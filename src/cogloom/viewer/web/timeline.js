// A long list of rows, of which only those in sight exist, with one of them selected.
import { fill, h } from "dom";
import { pill } from "parts";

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

const numberOf = (scope) => scope.split("/").at(-1);

function branchTag(visit) {
  const before = visit.after.map(numberOf).join(", ");
  return h("span.tag", before ? `branch, after ${before}` : "branch");
}

export function visitRow(visit) {
  const attributes = {
    class: [visit.probe && "is-probe", visit.error && "has-failed", visit.hasStoppedACall && "has-stopped"],
    style: { paddingLeft: `${10 + Math.min(visit.depth, 4) * 12}px` },
  };
  return h(".visit", attributes,
    h("span.number", numberOf(visit.scope)),
    h(".title", h("b", visit.name), visit.pill && pill(visit.pill), h("span.cost", visit.cost)),
    h("span.gist",
      visit.probe && h("span.tag", "probe"),
      visit.item && h("span.tag", `item ${visit.item}`),
      visit.inBranch && branchTag(visit),
      visit.gist));
}
