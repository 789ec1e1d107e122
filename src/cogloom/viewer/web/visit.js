// All that one visit was given, did and changed.
import { h } from "dom";
import { drawCard, heading, problem } from "cards";
import { folded, isSameData, keyName, section } from "parts";
import { planSection } from "plans";
import { verdictSection } from "reasons";
import { briefOf, drawFirst, drawValue, isEmpty, labelled } from "values";

function describeChange(before, after) {
  if (isSameData(before, after)) return "unchanged";
  if (before === undefined || typeof before === "object") return briefOf(after);
  return `${briefOf(before)} → ${briefOf(after)}`;
}

function drawChange(story, visit, [name, value]) {
  const key = `${story.id} ${visit.scope} change ${name}`;
  const state = story.stateOf(visit) ?? {};
  const isAdded = visit.merging.includes(name);
  const before = !isAdded && Object.hasOwn(state, name) ? state[name] : undefined;
  const brief = isAdded ? `added ${briefOf(value)}` : describeChange(before, value);
  let label = isAdded ? "added" : "after";
  if (visit.foreign) label = "written";
  const contents = () => [
    before !== undefined && labelled("before", drawValue(before, `${key} before`)),
    labelled(label, drawValue(value, `${key} after`)),
  ];
  return folded(key, [h("code", keyName(name)), " ", h("span.muted", brief)], contents);
}

function stateSection(story, visit) {
  const state = story.stateOf(visit);
  const entries = Object.entries(state ?? {}).sort(([one], [other]) => keyName(one).localeCompare(keyName(other)));
  const filled = entries.filter(([, value]) => !isEmpty(value));
  const empty = entries.filter(([, value]) => isEmpty(value)).map(([name]) => keyName(name));
  const element = section("State that it was given",
    filled.length > 0 && drawValue(Object.fromEntries(filled), `${story.id} state`, keyName),
    empty.length > 0 && h("p.muted", `Empty: ${empty.join(", ")}.`),
    visit.stateNote && h("p.muted", visit.stateNote));
  element.classList.add("given");
  return element;
}

/** Draws a step or an item with its own cards. The visit's own cards are a part with no name. */
function drawPart(story, visit, part) {
  const key = `${story.id} ${visit.scope} ${part.id ?? ""}`;
  const blamedSeq = story.blame?.run_id === story.id && story.blame.seq;
  const draw = (card) => drawCard(card, `${story.id} ${card.seq}`, card.seq === blamedSeq);
  const drawCards = () => drawFirst(`${key} cards`, part.cards, draw);
  if (!part.name) return drawCards();
  const isItem = Object.hasOwn(part, "item");
  const summary = [part.has_failed && h("span.problem", "✕ "), heading(part.title, part.notes)];
  const contents = () => [
    isItem ? labelled("item", drawValue(part.item, `${key} item`)) : part.notes.length > 50 && h("p.muted", part.notes),
    drawCards(),
  ];
  return h(".part", folded(key, summary, contents, part.starts_open));
}

function changeNotice(story, { scope, changed }) {
  return h(".notice", h("p", "Changed before this visit"), drawValue(changed, `${story.id} ${scope} changed`, keyName));
}

export function visitDetail(story, visit, ...actions) {
  const draw = (part) => drawPart(story, visit, part);
  const events = drawFirst(`${story.id} ${visit.scope} parts`, visit.parts, draw).flat(Infinity).filter(Boolean);
  const changes = Object.entries(visit.update).map((entry) => drawChange(story, visit, entry));
  const didNothing = visit.way && !visit.hasVisits && !events.length && !changes.length;
  return [
    h("header", h("h2", heading(visit.probe ?? visit.node, visit.notes)), actions),
    visit.changed && changeNotice(story, visit),
    problem(visit.error),
    verdictSection(visit),
    planSection(story, visit),
    events.length > 0 && section("What happened", events),
    changes.length > 0 && section("State changes", changes),
    didNothing && h("p.muted", "It called nothing, and changed no state."),
    stateSection(story, visit),
  ];
}
