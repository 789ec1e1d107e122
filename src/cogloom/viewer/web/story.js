// A run, worked out from its events: its visits, its plans and what it is waiting for.

const APPENDED = ["messages", "findings", "cogloom_reviews"];
const numbers = (scope) => scope.split("/").map((part) => Number(part.replace(/^\D/, "")));

/** As they stand in the run, and not as parallel items happened to arrive. */
export function inOrder(one, other) {
  const at = one.place.findIndex((number, index) => number !== other.place[index]);
  return at < 0 ? one.place.length - other.place.length : one.place[at] - (other.place[at] ?? -1);
}

export class Story {
  visits = [];
  verdicts = [];
  plans = [];
  usage = { calls: 0, tools: 0, tokens: 0, isEstimated: false };
  unreadable = 0;
  #byScope = new Map();
  #asked = new Map();
  #texts = new Map();
  #parts = new Map();

  constructor(data) {
    Object.assign(this, { id: data.run_id, graph: data.graph, picture: data.picture, hasFile: data.has_file, merges: data.merges });
    this.add(data);
  }

  add({ events, texts, status, last, unreadable }) {
    Object.entries(texts).forEach(([reference, text]) => this.#texts.set(reference, text));
    Object.assign(this, { status, last, unreadable: this.unreadable + unreadable });
    for (const event of events) this.#take(this.#resolved(event));
    this.visits.sort(inOrder).forEach((visit, at) => (visit.at = at));
    this.verdicts.sort(inOrder);
    const open = this.visits.filter((each) => !each.way);
    const blamed = open.filter((each) => this.end?.reason?.includes(`"${each.node}"`));
    for (const visit of open) {
      const isBlamed = !blamed.length || blamed.some((each) => `${each.scope}/`.startsWith(`${visit.scope}/`));
      visit.error = status === "failed" && isBlamed ? this.end?.reason : null;
    }
  }

  #resolved(value) {
    if (typeof value === "string") {
      return value[0] === "\x01" ? this.#stored(value) : value;
    }
    if (value === null || typeof value !== "object" || JSON.isRawJSON?.(value)) return value;
    if (Array.isArray(value) && value[0] === "\x01") {
      // A long list or object, in two parts.
      const [first, second] = value.slice(1).map((part) => this.#resolved(part));
      return Array.isArray(second) ? [].concat(first, second) : { ...first, ...second };
    }
    if (Array.isArray(value)) return value.map((item) => this.#resolved(item));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.#resolved(item)]));
  }

  #stored(reference) {
    const found = this.#texts.get(reference) ?? "[This text is missing from the record.]";
    if (typeof found === "string") return found;
    if (!this.#parts.has(reference)) this.#parts.set(reference, this.#resolved(found));
    return this.#parts.get(reference);
  }

  #take(event) {
    if (event.type === "run_started") this.start = event;
    else if (event.type === "run_finished") this.end = event;
    else if (event.type === "run_resumed") this.#resume(event);
    else if (event.type === "visit_finished") this.#finish(event);
    else if (event.type === "visit_started") this.#begin(event);
    else this.#happen(event);
  }

  #begin({ scope, node, probe, time, after, in_branch: inBranch, foreign }) {
    const places = scope.split("/").filter((part) => /^\d+$/.test(part));
    const position = { depth: Math.max(places.length - 1, 0), isFirst: after ? !after.length : places.at(-1) === "1", pass: scope.replace(/\d+$/, "") };
    Object.assign(position, { inBranch, foreign, after: (after ?? [places.at(-1) - 1]).filter(Boolean).map((number) => position.pass + number) });
    const item = Number(scope.match(/i(\d+)\/\d+$/)?.[1] ?? -1) + 1 || null;
    const visit = { scope, node: node ?? "?", probe, time, ...position, item, place: numbers(scope), events: [], tokens: 0, update: {}, waited: 0 };
    this.#byScope.set(scope, visit);
    this.visits.push(visit);
    return visit;
  }

  #finish(event) {
    const visit = this.#byScope.get(event.scope) ?? this.#begin(event);
    const { update, route, next, error, injected_by: injectedBy } = event;
    const seconds = Math.max(event.time - visit.time - visit.waited, 0);
    Object.assign(visit, { update, route, next, error, injectedBy, seconds, way: route ?? (error ? "on_error" : "next") });
    visit.ways = event.foreign ? [next].flat() : [visit.way]; // LangGraph's edges are known by their targets.
    if (typeof update.verdict?.recommendation === "string") this.verdicts.push(Object.assign(visit, { verdict: update.verdict }));
    if (Array.isArray(update.plan)) this.plans.push(visit);
  }

  #resume(event) {
    for (const visit of this.visits.filter((each) => !each.way)) visit.waited += this.end ? event.time - this.end.time : 0;
    this.end = null;
    for (const decision of event.decisions) Object.assign(this.#asked.get(decision.id) ?? {}, { decision });
    if (Object.keys(event.update).length) this.changed = { at: this.visits.length, update: event.update, pass: event.scope };
  }

  #happen(event) {
    let scope = event.scope;
    while (scope && !this.#byScope.has(scope)) scope = scope.slice(0, Math.max(scope.lastIndexOf("/"), 0));
    const visit = this.#byScope.get(scope) ?? this.visits.at(-1);
    visit?.events.push(event);
    if (event.type === "asked") this.#asked.set(event.pending.id, event);
    const spent = event.reply?.tokens;
    if (visit && spent) visit.tokens += spent.input + spent.output;
    if (visit?.probe) return;
    this.usage.calls += event.type === "model_called";
    this.usage.tools += event.type === "tool_started";
    this.usage.tokens += spent ? spent.input + spent.output : 0;
    this.usage.isEstimated ||= Boolean(spent?.estimated);
  }

  get pending() {
    if (["running", "completed", "escalated", "cancelled"].includes(this.status)) return [];
    return this.end?.pending.length ? this.end.pending : [...this.#asked.values()].filter((each) => !each.decision).map((each) => each.pending);
  }

  /** The visit that most needs explaining. */
  get telling() {
    const last = this.visits.findLast((visit) => !visit.way && visit.error) ?? this.visits.findLast((visit) => !visit.way) ?? this.visits.at(-1);
    if (!["completed", "escalated"].includes(this.status)) return last;
    const overridden = this.verdicts.findLast(({ verdict }) => verdict.proposed !== verdict.recommendation);
    return overridden ?? this.verdicts.findLast(({ route }) => ["replan", "escalate"].includes(route)) ?? this.verdicts.at(-1) ?? this.visits.findLast((visit) => visit.update.answer) ?? last;
  }

  adds = (visit, key) => APPENDED.includes(key) || Object.hasOwn(Object(this.merges?.[visit.node]), key);

  /** The scopes of the visits whose writes it could read, and its own. Those of other branches are not among them. */
  seenBy(visit) {
    const seen = new Set([visit.scope]);
    for (const scope of seen) this.#byScope.get(scope)?.after.forEach((each) => seen.add(each));
    return seen;
  }

  /** What a key held before a visit, if the record says. Of a key that is added to, nothing is replaced. */
  before(visit, key) {
    if (this.adds(visit, key)) return undefined;
    const seen = this.seenBy(visit);
    for (let at = visit.at - 1; at >= 0; at--) {
      if (this.changed?.at === at + 1 && this.changed.pass === visit.pass && Object.hasOwn(this.changed.update, key)) return this.changed.update[key];
      const other = this.visits[at];
      if (seen.has(other.scope) && Object.hasOwn(other.update, key)) return other.update[key];
    }
    return visit.depth || !Object.hasOwn(this.start?.values ?? {}, key) ? undefined : this.start.values[key];
  }

  findingsUpTo(visit) {
    const seen = this.seenBy(visit);
    const earlier = this.visits.filter((each) => seen.has(each.scope));
    const unsupported = earlier.findLast((each) => each.update.progress)?.update.progress.unsupported ?? [];
    return earlier.flatMap((each) => each.update.findings ?? [])
      .map((finding, at) => unsupported.includes(at) ? { ...finding, quality: finding.quality ?? "its sources do not support it" } : finding);
  }
}
