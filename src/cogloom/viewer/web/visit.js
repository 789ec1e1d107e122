// All that happened in one visit.
import { h } from "dom";
import { CARDS, heading, labelled, problem } from "cards";
import { count, cut, duration, folded, isSameData, keyName, notice, oneLine, section } from "parts";
import { planSection } from "plans";
import { verdictSection } from "reasons";
import { partsOf } from "story";

const MOST_SHOWN = 100;

function describeChange(before, after) {
  if (isSameData(before, after)) return "unchanged";
  if (before === undefined || typeof before === "object") return oneLine(after);
  return `${oneLine(before)} → ${oneLine(after)}`;
}

function drawChange(story, visit, key, value) {
  const before = story.valueBefore(visit, key);
  const isAdded = story.addsTo(visit, key);
  const brief = isAdded ? `added ${oneLine(value)}` : describeChange(before, value);
  const summary = [h("code", keyName(key)), " ", h("span.muted", brief)];
  const contents = () => [
    before !== undefined && labelled("before", before),
    labelled(isAdded ? "added" : "after", value),
  ];
  return folded(`${story.id} ${visit.scope} state ${key}`, summary, contents);
}

/** Draws the first of a long list, and folds the rest away. */
function drawFirst(key, items, draw) {
  const rest = items.slice(MOST_SHOWN);
  return [
    items.slice(0, MOST_SHOWN).map(draw),
    rest.length > 0 && folded(key, `${rest.length} more`, () => rest.map(draw)),
  ];
}

function drawCards(story, visit, part) {
  const events = part.events.filter((event) => Object.hasOwn(CARDS, event.type));
  const drawCard = (event) => CARDS[event.type](event, `${story.id} ${event.seq}`, visit);
  return drawFirst(`${story.id} ${visit.scope} ${part.id} more`, events, drawCard);
}

/** Draws a step or an item with its own calls. `items` are the values that the visit went through, if it had any. */
function drawPart(story, visit, part, items) {
  const { id, name, index, goal, ended, error } = part;
  if (!name) return drawCards(story, visit, part);
  const isItem = index !== null;
  const item = isItem && Array.isArray(items) ? items[index] : undefined;
  const hasItem = item !== undefined;
  const title = ended ? `${name} of ${ended.total}` : name;
  const summary = [
    error && h("span.problem", "✕ "),
    heading(title, goal, hasItem && oneLine(item), ended && !error && `→ ${oneLine(ended.result)}`),
  ];
  const contents = () => [
    goal?.length > 50 && h("p.muted", cut(goal, 400)),
    hasItem && labelled("item", item),
    drawCards(story, visit, part),
  ];
  const startsOpen = !isItem || !ended || Boolean(error);
  return h(".part", folded(`${story.id} ${visit.scope} ${id}`, summary, contents, startsOpen));
}

/** Draws a visit's events. Each step and item has its own calls, however they were interleaved. */
function drawEvents(story, visit) {
  const itemsKey = story.nodes.get(visit.node)?.each;
  const items = itemsKey && story.valueBefore(visit, itemsKey);
  const draw = (part) => drawPart(story, visit, part, items);
  return drawFirst(`${story.id} ${visit.scope} more parts`, partsOf(visit), draw).flat(Infinity).filter(Boolean);
}

export function visitDetail(story, visit, ...actions) {
  const events = drawEvents(story, visit);
  const changes = Object.entries(visit.update).map(([key, value]) => drawChange(story, visit, key, value));
  const didNothing = visit.way && !visit.hasVisits && !events.length && !changes.length;
  const notes = [
    `visit ${visit.scope}`,
    visit.tokens && count(visit.tokens, "token"),
    visit.seconds != null && duration(visit.seconds),
    visit.after.length > 1 && `joins visits ${visit.after.join(" and ")}`,
    visit.next && `then ${[visit.next].flat().join(" and ")}`,
  ];
  return [
    h("header", h("h2", heading(visit.probe ?? visit.node, ...notes)), actions),
    visit.changed && notice("Changed before this visit: ", h("code", cut(JSON.stringify(visit.changed), 300))),
    problem(visit.error),
    verdictSection(visit),
    planSection(story, visit),
    events.length > 0 && section("What happened", events),
    changes.length > 0 && section("State changes", changes),
    didNothing && h("p.muted", "It called nothing, and changed no state."),
  ];
}
