// A run, worked out from its events: its visits, its plans and what it is waiting for.
import { Texts } from "texts";

const APPENDED = ["messages", "findings", "cogloom_reviews"];

/** Sorts visits as they stand in the run, and not as parallel items happened to arrive. */
export function inOrder(one, other) {
  const at = one.place.findIndex((number, index) => number !== other.place[index]);
  if (at < 0) return one.place.length - other.place.length;
  return one.place[at] - (other.place[at] ?? -1);
}

/** Returns a scope and those around it, the innermost first: "1/i0/2", "1/i0" and "1". */
function outward(scope) {
  const parts = scope.split("/");
  return parts.map((_, at) => parts.slice(0, parts.length - at).join("/"));
}

/** Groups a visit's events by their step or item, in order. The visit's own come first, in a part with no name. */
export function partsOf(visit) {
  const prefix = `${visit.scope}/`;
  const partIdOf = ({ scope }) => (scope.startsWith(prefix) ? scope.slice(prefix.length).split("/")[0] : "");
  const groups = [...Map.groupBy(visit.events, partIdOf)];
  groups.sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true }));
  return groups.map(([id, events]) => makePart(id, events));
}

function makePart(id, events) {
  const step = events.find((event) => event.type === "step_started");
  const ended = events.find((event) => event.type === "item_finished");
  let index = null;
  let name = "";
  if (/^i\d+$/.test(id)) {
    index = Number(id.slice(1));
    name = `Item ${index + 1}`;
  } else if (id) {
    name = `Step ${step?.step ?? id.slice(1)}`;
  }
  const error = ended?.error || events.some((event) => event.finding?.failed);
  return { id, name, index, events, goal: step?.goal, ended, error };
}

/** Makes a visit from the first event that is known of it. */
function makeVisit({ scope, node, probe, clock, after, in_branch: inBranch, foreign }) {
  const parts = scope.split("/");
  const visitNumbers = parts.filter((part) => /^\d+$/.test(part));
  const pass = scope.replace(/\d+$/, ""); // What the visits of one walk through a graph or a subgraph share.
  const numbersBefore = after ?? [visitNumbers.at(-1) - 1];
  const itemIndex = scope.match(/i(\d+)\/\d+$/)?.[1];
  return {
    scope,
    node: node ?? "?",
    probe,
    began: clock,
    depth: Math.max(visitNumbers.length - 1, 0),
    isFirst: after ? !after.length : visitNumbers.at(-1) === "1",
    pass,
    inBranch,
    foreign,
    after: numbersBefore.filter(Boolean).map((number) => pass + number),
    item: itemIndex === undefined ? null : Number(itemIndex) + 1,
    place: parts.map((part) => Number(part.replace(/^\D/, ""))),
    events: [],
    tokens: 0,
    update: {},
  };
}

/** Returns the scopes that an error belongs to: those of the visits that it names, or else that of the only visit. */
function findFailedScopes(error, visits) {
  const isNamed = ({ node }) => error.includes(`"${node}"`) || error.includes(`"${node.split("/").at(-1)}"`);
  const failed = visits.length > 1 ? visits.filter(isNamed) : visits;
  return new Set(failed.flatMap((visit) => outward(visit.scope)));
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
  #changes = new Map(); // By pass, what a person changed before its next visit.
  #endings = new Map(); // By scope, the event that ended a visit or an item.
  #byScope = new Map();
  #asked = new Map();
  #texts = new Texts();

  constructor(data) {
    this.id = data.run_id;
    this.graph = data.graph;
    this.picture = data.picture;
    this.hasFile = data.has_file;
    this.nodes = new Map(Object.entries(data.nodes));
    this.blame = data.blame;
    this.add(data);
  }

  add({ events, texts, status, last, unreadable }) {
    this.#texts.add(texts);
    this.status = status;
    this.last = last;
    this.unreadable += unreadable;
    for (const event of events) this.#apply(this.#texts.resolve(event));
    this.visits.sort(inOrder);
    for (const [at, visit] of this.visits.entries()) visit.at = at;
    this.verdicts.sort(inOrder);
    this.#explainOpenVisits();
  }

  /** Works out whether each visit with no end is going, is waiting, or was left when something around it ended. */
  #explainOpenVisits() {
    const open = this.visits.filter((visit) => !visit.way);
    const asking = new Set(this.#undecided.flatMap((event) => outward(event.scope)));
    const holders = new Set(open.flatMap((visit) => outward(visit.scope).slice(1)));
    const runError = this.status === "failed" ? this.end?.reason : null;
    for (const [ending, visits] of Map.groupBy(open, (visit) => this.#endingAround(visit.scope))) {
      const error = ending ? ending.error : runError;
      const innermost = visits.filter((visit) => !holders.has(visit.scope));
      const failed = error ? findFailedScopes(error, innermost) : new Set();
      for (const visit of visits) {
        visit.error = failed.has(visit.scope) ? error : null;
        visit.isWaiting = !ending && !this.hasEnded && asking.has(visit.scope);
        visit.isGoing = !ending && !visit.isWaiting && this.status === "running";
      }
    }
  }

  #endingAround(scope) {
    return outward(scope).map((outer) => this.#endings.get(outer)).find(Boolean);
  }

  get #undecided() {
    return [...this.#asked.values()].filter((event) => !event.decision && !this.#endingAround(event.scope)?.error);
  }

  #apply(event) {
    if (event.type === "run_resumed") this.#stopped = event.time - this.clock;
    event.clock = event.time - this.#stopped;
    this.clock = event.clock;
    if (["visit_finished", "item_finished"].includes(event.type)) this.#endings.set(event.scope, event);
    if (event.type === "run_started") this.#startRun(event);
    else if (event.type === "run_finished") this.end = event;
    else if (event.type === "run_resumed") this.#resumeRun(event);
    else if (event.type === "visit_finished") this.#finishVisit(event);
    else if (event.type === "visit_started") this.#startVisit(event);
    else this.#addToVisit(event);
  }

  #startRun(event) {
    this.start = event;
    this.given = event.values;
  }

  #startVisit(event) {
    const visit = makeVisit(event);
    visit.changed = this.#changes.get(visit.pass);
    this.#changes.delete(visit.pass);
    for (const scope of outward(visit.scope).slice(1)) {
      const outer = this.visitAt(scope);
      if (outer) outer.hasVisits = true;
    }
    this.#byScope.set(visit.scope, visit);
    this.visits.push(visit);
    return visit;
  }

  #finishVisit(event) {
    const visit = this.visitAt(event.scope) ?? this.#startVisit(event);
    const { update, route, next, error } = event;
    const way = route ?? (error ? "on_error" : "next");
    Object.assign(visit, {
      update,
      route,
      next,
      error,
      way,
      ways: event.foreign ? [next].flat() : [way], // LangGraph's edges are known by their targets.
      injectedBy: event.injected_by,
      ended: event.clock,
      seconds: Math.max(event.clock - visit.began, 0),
      isGoing: false,
      isWaiting: false,
    });
    if (typeof update.verdict?.recommendation === "string") {
      visit.verdict = update.verdict;
      this.verdicts.push(visit);
    }
    if (Array.isArray(update.plan)) this.plans.push(visit);
  }

  #resumeRun({ decisions, update, scope }) {
    this.resumes += 1;
    this.end = null;
    for (const decision of decisions) {
      const asked = this.#asked.get(decision.id);
      if (asked) asked.decision = decision;
    }
    if (!Object.keys(update).length) return;
    const open = this.visits.find((visit) => !visit.way && visit.pass === scope);
    if (open) open.changed = { ...open.changed, ...update };
    else this.#changes.set(scope, { ...this.#changes.get(scope), ...update });
    if (this.start?.fork_of && !scope) {
      const isInput = ([key]) => key === "input" || Object.hasOwn(this.given ?? {}, key);
      this.given = { ...this.given, ...Object.fromEntries(Object.entries(update).filter(isInput)) };
    }
  }

  #addToVisit(event) {
    const visit = outward(event.scope).map(this.visitAt).find(Boolean) ?? this.visits.at(-1);
    visit?.events.push(event);
    if (event.type === "asked") this.#asked.set(event.pending.id, event);
    const tokens = event.type === "inner_call" ? event.tokens : event.reply?.tokens;
    if (visit && tokens) visit.tokens += tokens.input + tokens.output;
    if (visit?.probe) return;
    if (["model_called", "inner_call"].includes(event.type)) this.usage.calls += 1;
    if (event.type === "tool_started") this.usage.tools += 1;
    if (tokens) this.usage.tokens += tokens.input + tokens.output;
    if (tokens?.estimated) this.usage.isEstimated = true;
  }

  visitAt = (scope) => this.#byScope.get(scope);
  decisionOn = (id) => this.#asked.get(id)?.decision;

  /** Whether the run has ended for good. */
  get hasEnded() {
    return ["completed", "escalated", "cancelled"].includes(this.status);
  }

  get pending() {
    if (this.hasEnded) return [];
    if (this.end?.pending.length) return this.end.pending;
    return this.#undecided.map((event) => event.pending);
  }

  /** The visit that most needs explaining. */
  get keyVisit() {
    if (this.blame) return this.visitAt(String(this.blame.visit)) ?? this.#whereItStands;
    if (!["completed", "escalated"].includes(this.status)) return this.#whereItStands;
    const overridden = this.verdicts.findLast(({ verdict }) => verdict.proposed !== verdict.recommendation);
    const setback = this.verdicts.findLast(({ route }) => ["replan", "escalate"].includes(route));
    const answering = this.visits.findLast((visit) => visit.update.answer);
    return overridden ?? setback ?? this.verdicts.at(-1) ?? answering ?? this.#whereItStands;
  }

  /** The visit at which the run has failed, waits or is at work, or else its last. */
  get #whereItStands() {
    const open = this.visits.filter((visit) => !visit.way && !this.#endingAround(visit.scope));
    const failed = open.findLast((visit) => visit.error);
    const waiting = open.findLast((visit) => visit.isWaiting);
    return failed ?? waiting ?? open.at(-1) ?? this.visits.at(-1);
  }

  /** Whether a visit's write to a key adds to it, and replaces nothing. */
  addsTo(visit, key) {
    return APPENDED.includes(key) || Boolean(this.nodes.get(visit.node)?.merges.includes(key));
  }

  /** Returns a visit's scope, and those of the visits whose writes it could read. Other branches are not among them. */
  #scopesSeenBy(visit) {
    const seen = new Set([visit.scope]);
    for (const scope of seen) {
      for (const earlier of this.visitAt(scope)?.after ?? []) seen.add(earlier);
    }
    return seen;
  }

  /** Returns what a key held before a visit. It is undefined if the record does not say, or the key is added to. */
  valueBefore(visit, key) {
    if (this.addsTo(visit, key)) return undefined;
    const hasKey = (values) => Boolean(values) && Object.hasOwn(values, key);
    const seen = this.#scopesSeenBy(visit);
    for (let at = visit.at; at >= 0; at--) {
      const other = this.visits[at];
      if (!seen.has(other.scope)) continue;
      if (other !== visit && hasKey(other.update)) return other.update[key];
      if (hasKey(other.changed)) return other.changed[key];
    }
    if (visit.depth === 0 && hasKey(this.start?.values)) return this.start.values[key];
    return undefined;
  }

  findingsUpTo(visit) {
    const seen = this.#scopesSeenBy(visit);
    const updates = this.visits.filter(({ scope }) => seen.has(scope)).map(({ update }) => update);
    const unsupported = updates.findLast((update) => update.progress)?.progress.unsupported ?? [];
    const findings = updates.flatMap((update) => update.findings ?? []);
    return findings.map((finding, at) => {
      if (!unsupported.includes(at)) return finding;
      return { ...finding, quality: finding.quality ?? "its sources do not support it" };
    });
  }
}
