// A run as Python has told it: see viewer/story. This unpacks it, and keeps it up to date.
import { get } from "api";
import { Texts } from "texts";

/** Sorts visits as they stand in the run, and not as parallel items happened to arrive. */
export function inOrder(one, other) {
  const at = one.place.findIndex((number, index) => number !== other.place[index]);
  if (at < 0) return one.place.length - other.place.length;
  return one.place[at] - (other.place[at] ?? -1);
}

/** Gives a visit the fields that were left out for being empty. */
function completeVisit({ in_branch, has_visits, is_active, has_stopped_a_call, state_note, ...fields }) {
  const empty = { pass: "", depth: 0, began: 0, ended: 0, after: [], parts: [], ways: [], merging: [], update: {} };
  return {
    ...empty,
    ...fields,
    inBranch: in_branch,
    hasVisits: has_visits,
    isActive: is_active,
    hasStoppedACall: has_stopped_a_call,
    stateNote: state_note,
    verdict: fields.judged && fields.update.verdict,
  };
}

export class Story {
  #byScope = new Map();
  #texts = new Texts();
  #transcript = [];
  #lastState = {};

  static async load(id) {
    return new Story(await get(`runs/${encodeURIComponent(id)}`));
  }

  constructor(data) {
    this.id = data.run_id;
    this.graph = data.graph;
    this.hasFile = data.has_file;
    this.#add(data);
  }

  /** Takes in what the run has done since it was last read, and returns whether there was anything. */
  async catchUp() {
    const { last, stamp } = this;
    const data = await get(`runs/${this.id}`, { after: last, stamp });
    if (this.stamp === stamp && data.stamp !== stamp) this.#add(data);
    return this.stamp !== stamp;
  }

  #add(data) {
    const { status, stamp, last, heading, counts, blame, pending } = data;
    Object.assign(this, { status, stamp, last, heading, counts, blame, pending });
    this.picture = data.picture ?? this.picture;
    this.#texts.add(data.texts);
    this.#transcript = data.transcript;
    for (const visit of data.visits) this.#byScope.set(visit.scope, completeVisit(this.#texts.resolve(visit)));
    this.visits = [...this.#byScope.values()].sort(inOrder);
    for (const [at, visit] of this.visits.entries()) visit.at = at;
    this.ratedVerdicts = this.visits.filter((visit) => visit.judged?.confidence);
    this.plans = this.visits.filter((visit) => Array.isArray(visit.update.plan));
    const isBlamed = blame?.run_id === this.id;
    this.keyVisit = (isBlamed && this.visitAt(blame.scope)) || this.visitAt(data.key_visit);
  }

  visitAt = (scope) => this.#byScope.get(scope);

  get transcript() {
    return this.#texts.resolve(this.#transcript);
  }

  /** Whether the run has ended for good. */
  get hasEnded() {
    return ["completed", "escalated", "cancelled"].includes(this.status);
  }

  /** Returns the state that a visit was given, or null if that is not known. It is sent as a chain of differences. */
  stateOf(visit) {
    if (!visit.state) return null;
    if (this.#lastState.visit === visit) return this.#lastState.values;
    const chain = [];
    for (let link = visit; link; link = this.visitAt(link.state.base)) chain.push(link.state);
    const pieces = new Map();
    for (const { set = {}, extend = {} } of chain.reverse()) {
      for (const [key, value] of Object.entries(set)) pieces.set(key, [value]);
      for (const [key, addition] of Object.entries(extend)) pieces.get(key).push(addition);
    }
    const values = Object.fromEntries([...pieces].map(([key, ofKey]) => [key, joinPieces(ofKey)]));
    this.#lastState = { visit, values };
    return values;
  }

  /** Returns the findings as they stood when a visit ended. */
  findingsUpTo(visit) {
    const state = this.stateOf(visit) ?? {};
    const unsupported = (visit.update.progress ?? state.progress)?.unsupported ?? [];
    const earlier = visit.update.rewritten?.findings ?? state.findings ?? [];
    return [...earlier, ...(visit.update.findings ?? [])].map((finding, at) => {
      if (!unsupported.includes(at)) return finding;
      return { ...finding, quality: finding.quality ?? "its sources do not support it" };
    });
  }
}

function joinPieces(pieces) {
  if (pieces.length === 1) return pieces[0];
  return Array.isArray(pieces[0]) ? pieces.flat() : Object.fromEntries(pieces.flatMap(Object.entries));
}
