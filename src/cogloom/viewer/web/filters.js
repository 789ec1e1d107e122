// The filters that the list of runs and the page for production share. They are kept in the page's address.
import { fill, h } from "dom";
import { isSameData, options, when } from "parts";

const AGES = [["1h", "Last hour"], ["1d", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"]];
const SCOPE = ["graph", "version", "user", "tag", "since", "until", "from", "to"];

/** Returns a day's midnight where the person is. */
function startOf(day, daysLater = 0) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  return date.toJSON();
}

/** Returns what to ask the server for the query of an address, whose days are those of the person's time zone. */
export function toRequest({ from, to, ...rest }) {
  return { ...rest, since: from ? startOf(from) : rest.since, until: to ? startOf(to, 1) : rest.until };
}

/** Returns the part of a query that both views understand. */
export const scopeOf = (query) => Object.fromEntries(SCOPE.map((name) => [name, query[name]]));

/** Makes fields that change `query`, and then call `apply`. */
export class Filters {
  #timer;
  #choices = { statuses: [], graphs: [], tags: [] };
  #fields = new Map();
  #offered = new Map();
  #tagList = h("datalist", { id: "tags" });

  constructor(query, apply, { needsGraph = false } = {}) {
    this.query = query;
    this.apply = apply;
    this.needsGraph = needsGraph;
  }

  /** Changes some filters, as if the person had. */
  set(changes) {
    Object.assign(this.query, { page: "" }, changes);
    this.#show();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.apply, 150);
  }

  offer(choices) {
    this.#choices = choices;
    this.#show();
  }

  /** Binds a field to a filter. `alsoChanged` is what choosing it does to the others. */
  #bind(name, field, alsoChanged = {}, event = "input") {
    this.#fields.set(name, field);
    field.value = this.query[name] ?? "";
    field.addEventListener(event, () => this.set({ ...alsoChanged, [name]: field.value }));
    return field;
  }

  #fillMenu(name, labelForAll, known) {
    const menu = this.#fields.get(name);
    const chosen = this.query[name] ?? "";
    const names = !chosen || known.includes(chosen) ? known : [...known, chosen];
    if (!menu) return;
    if (!isSameData(names, this.#offered.get(name))) fill(menu, options(labelForAll, names).slice(labelForAll ? 0 : 1));
    this.#offered.set(name, names);
    menu.value = chosen;
  }

  #show() {
    const { statuses, graphs, tags } = this.#choices;
    const chosenGraphs = graphs.filter(({ name }) => !this.query.graph || name === this.query.graph);
    this.#fillMenu("status", "Any status", statuses);
    this.#fillMenu("graph", this.needsGraph ? "" : "Any graph", graphs.map(({ name }) => name));
    this.#fillMenu("version", "Any version", chosenGraphs.flatMap(({ versions }) => versions));
    if (!isSameData(tags, this.#offered.get("tag"))) fill(this.#tagList, tags.map((value) => h("option", { value })));
    this.#offered.set("tag", tags);
    for (const [name, field] of this.#fields) {
      if (field !== document.activeElement) field.value = this.query[name] ?? "";
    }
  }

  search(placeholder) {
    return this.#bind("q", h("input.wide", { type: "search", "aria-label": "Search", placeholder }));
  }

  #checkbox(name, label, title) {
    const onchange = ({ target }) => this.set({ [name]: target.checked ? "true" : "" });
    const checked = this.query[name] === "true";
    return h("label", { title }, h("input", { type: "checkbox", checked, onchange }), label);
  }

  outcome() {
    return [
      this.#bind("status", h("select", { "aria-label": "Status" })),
      this.#checkbox("failing", " Failing", "It ended without completing, or a score of it failed"),
      this.#checkbox("without_forks", " No forks", "Figures leave forks out"),
    ];
  }

  scope() {
    const { since, until } = this.query;
    const ownPeriod = [since, until ? `${when(since)} to ${when(until)}` : `Since ${since}`];
    const ages = !since || AGES.some(([age]) => age === since) ? AGES : [...AGES, ownPeriod];
    const ageOptions = [["", "Any time"], ...ages].map(([value, label]) => h("option", { value }, label));
    const tag = h("input", { "aria-label": "Tags", placeholder: "Tag, as key=value", list: "tags", size: 16 });
    const fields = [
      this.#bind("graph", h("select", { "aria-label": "Graph" }), { version: "" }),
      this.#bind("version", h("select", { "aria-label": "Version" })),
      this.#bind("user", h("input", { "aria-label": "User", placeholder: "User", size: 9 })),
      this.#bind("tag", tag, {}, "change"),
      this.#tagList,
      this.#bind("since", h("select", { "aria-label": "Period" }, ageOptions), { from: "", to: "", until: "" }),
      h("label.muted", "From ", this.#bind("from", h("input", { type: "date" }), { since: "", until: "" })),
      h("label.muted", "to ", this.#bind("to", h("input", { type: "date" }))),
    ];
    this.#show();
    return fields;
  }
}
