// A run, worked out from its events: its visits, its plans and what it is waiting for.

const APPENDED = ["messages", "findings", "cogloom_reviews"];
const numbers = (scope) => scope.split("/").map((part) => Number(part.replace(/^\D/, "")));

/** As they stand in the run, and not as parallel items happened to arrive. */
export function inOrder(one, other) {
  const at = one.place.findIndex((number, index) => number !== other.place[index]);
  return at < 0 ? one.place.length - other.place.length : one.place[at] - (other.place[at] ?? -1);
}

const isWithin = (scope, outer) => `${scope}/`.startsWith(`${outer}/`);
const outward = (scope) => scope.split("/").map((_, at, parts) => parts.slice(0, parts.length - at).join("/"));

/** A visit's events by the step or item that they are of, in order. Its own come first, in a part with no name. */
export function partsOf(visit) {
  const byPart = Map.groupBy(visit.events, ({ scope }) => (isWithin(scope, visit.scope) && scope.slice(visit.scope.length + 1).split("/")[0]) || "");
  return [...byPart].sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true })).map(([id, events]) => {
    const [step, ended] = ["step_started", "item_finished"].map((type) => events.find((event) => event.type === type));
    const index = /^i\d+$/.test(id) ? Number(id.slice(1)) : null;
    const name = index !== null ? `Item ${index + 1}` : id && `Step ${step?.step ?? id.slice(1)}`;
    return { id, name, index, events, goal: step?.goal, ended, error: ended?.error || events.some((event) => event.finding?.failed) };
  });
}

export class Story {
  visits = [];
  verdicts = [];
  plans = [];
  usage = { calls: 0, tools: 0, tokens: 0, isEstimated: false };
  unreadable = 0;
  resumes = 0;
  clock = 0; // The time of its last event, less the time for which it was stopped.
  #stopped = 0;
  #changes = new Map();
  #endings = new Map();
  #byScope = new Map();
  #asked = new Map();
  #texts = new Map();
  #parts = new Map();

  constructor(data) {
    Object.assign(this, { id: data.run_id, graph: data.graph, picture: data.picture, hasFile: data.has_file, nodes: new Map(Object.entries(data.nodes)), blame: data.blame });
    this.add(data);
  }

  add({ events, texts, status, last, unreadable }) {
    Object.entries(texts).forEach(([reference, text]) => this.#texts.set(reference, text));
    Object.assign(this, { status, last, unreadable: this.unreadable + unreadable });
    for (const event of events) this.#take(this.#resolved(event));
    this.visits.sort(inOrder).forEach((visit, at) => (visit.at = at));
    this.verdicts.sort(inOrder);
    this.#explainOpenVisits();
  }

  /** A visit with no end is going, waiting, or was left when something around it ended. That error is its own if it names it. */
  #explainOpenVisits() {
    const open = this.visits.filter((visit) => !visit.way);
    const asking = new Set(this.#undecided.flatMap((event) => outward(event.scope)));
    const holders = new Set(open.flatMap((visit) => outward(visit.scope).slice(1)));
    for (const [ending, visits] of Map.groupBy(open, (visit) => this.#endingAround(visit.scope))) {
      const error = ending ? ending.error : this.status === "failed" && this.end?.reason;
      const innermost = visits.filter((visit) => !holders.has(visit.scope));
      const named = innermost.filter((visit) => error && [visit.node, visit.node.split("/").at(-1)].some((name) => error.includes(`"${name}"`)));
      const failed = new Set((named.length || innermost.length > 1 ? named : innermost).flatMap((visit) => outward(visit.scope)));
      for (const visit of visits) {
        const isWaiting = !ending && !this.hasEnded && asking.has(visit.scope);
        Object.assign(visit, { error: (failed.has(visit.scope) && error) || null, isWaiting, isGoing: !ending && !isWaiting && this.status === "running" });
      }
    }
  }

  #endingAround(scope) {
    return outward(scope).map((each) => this.#endings.get(each)).find(Boolean);
  }

  get #undecided() {
    return [...this.#asked.values()].filter((event) => !event.decision && !this.#endingAround(event.scope)?.error);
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
    if (event.type === "run_resumed") this.#stopped = event.time - this.clock;
    this.clock = event.clock = event.time - this.#stopped;
    if (["visit_finished", "item_finished"].includes(event.type)) this.#endings.set(event.scope, event);
    if (event.type === "run_started") Object.assign(this, { start: event, given: event.values });
    else if (event.type === "run_finished") this.end = event;
    else if (event.type === "run_resumed") this.#resume(event);
    else if (event.type === "visit_finished") this.#finish(event);
    else if (event.type === "visit_started") this.#begin(event);
    else this.#happen(event);
  }

  #begin({ scope, node, probe, clock, after, in_branch: inBranch, foreign }) {
    const places = scope.split("/").filter((part) => /^\d+$/.test(part));
    const position = { depth: Math.max(places.length - 1, 0), isFirst: after ? !after.length : places.at(-1) === "1", pass: scope.replace(/\d+$/, "") };
    Object.assign(position, { inBranch, foreign, after: (after ?? [places.at(-1) - 1]).filter(Boolean).map((number) => position.pass + number) });
    const item = Number(scope.match(/i(\d+)\/\d+$/)?.[1] ?? -1) + 1 || null;
    const visit = { scope, node: node ?? "?", probe, began: clock, ...position, item, place: numbers(scope), events: [], tokens: 0, update: {}, changed: this.#changes.get(position.pass) };
    this.#changes.delete(position.pass);
    outward(scope).slice(1).forEach((outer) => Object.assign(this.visitAt(outer) ?? {}, { hasVisits: true }));
    this.#byScope.set(scope, visit);
    this.visits.push(visit);
    return visit;
  }

  #finish(event) {
    const visit = this.#byScope.get(event.scope) ?? this.#begin(event);
    const { update, route, next, error, injected_by: injectedBy } = event;
    Object.assign(visit, { ended: event.clock, seconds: Math.max(event.clock - visit.began, 0), isGoing: false, isWaiting: false });
    Object.assign(visit, { update, route, next, error, injectedBy, way: route ?? (error ? "on_error" : "next") });
    visit.ways = event.foreign ? [next].flat() : [visit.way]; // LangGraph's edges are known by their targets.
    if (typeof update.verdict?.recommendation === "string") this.verdicts.push(Object.assign(visit, { verdict: update.verdict }));
    if (Array.isArray(update.plan)) this.plans.push(visit);
  }

  #resume(event) {
    this.resumes += 1;
    this.end = null;
    for (const decision of event.decisions) Object.assign(this.#asked.get(decision.id) ?? {}, { decision });
    if (!Object.keys(event.update).length) return;
    const open = this.visits.find((visit) => !visit.way && visit.pass === event.scope);
    if (open) open.changed = { ...open.changed, ...event.update };
    else this.#changes.set(event.scope, { ...this.#changes.get(event.scope), ...event.update });
    const inputs = Object.entries(event.update).filter(([key]) => key === "input" || Object.hasOwn(this.given ?? {}, key));
    if (this.start?.fork_of && !event.scope) this.given = { ...this.given, ...Object.fromEntries(inputs) };
  }

  #happen(event) {
    const visit = outward(event.scope).map(this.visitAt).find(Boolean) ?? this.visits.at(-1);
    visit?.events.push(event);
    if (event.type === "asked") this.#asked.set(event.pending.id, event);
    const spent = event.type === "inner_call" ? event.tokens : event.reply?.tokens;
    if (visit && spent) visit.tokens += spent.input + spent.output;
    if (visit?.probe) return;
    this.usage.calls += ["model_called", "inner_call"].includes(event.type);
    this.usage.tools += event.type === "tool_started";
    this.usage.tokens += spent ? spent.input + spent.output : 0;
    this.usage.isEstimated ||= Boolean(spent?.estimated);
  }

  visitAt = (scope) => this.#byScope.get(scope);
  decisionOn = (id) => this.#asked.get(id)?.decision;

  /** For good. */
  get hasEnded() {
    return ["completed", "escalated", "cancelled"].includes(this.status);
  }

  get pending() {
    return this.hasEnded ? [] : this.end?.pending.length ? this.end.pending : this.#undecided.map((each) => each.pending);
  }

  /** The visit that most needs explaining. */
  get telling() {
    const stopped = this.visits.filter((visit) => !visit.way && !this.#endingAround(visit.scope));
    const last = stopped.findLast((visit) => visit.error) ?? stopped.findLast((visit) => visit.isWaiting) ?? stopped.at(-1) ?? this.visits.at(-1);
    if (this.blame) return this.visitAt(String(this.blame.visit)) ?? last;
    if (!["completed", "escalated"].includes(this.status)) return last;
    const overridden = this.verdicts.findLast(({ verdict }) => verdict.proposed !== verdict.recommendation);
    return overridden ?? this.verdicts.findLast(({ route }) => ["replan", "escalate"].includes(route)) ?? this.verdicts.at(-1) ?? this.visits.findLast((visit) => visit.update.answer) ?? last;
  }

  adds = (visit, key) => APPENDED.includes(key) || Boolean(this.nodes.get(visit.node)?.merges.includes(key));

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
    for (let at = visit.at; at >= 0; at--) {
      const other = this.visits[at];
      const holder = seen.has(other.scope) && [other !== visit && other.update, other.changed].find((each) => each && Object.hasOwn(each, key));
      if (holder) return holder[key];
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
