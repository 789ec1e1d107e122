// Two runs side by side, and where they part.
import { fill, h, link } from "dom";
import { keepLooking } from "api";
import { headline, visitPicker } from "headline";
import { empty, keyName } from "parts";
import { Picture } from "picture";
import { lightVisit, showPath } from "run";
import { inOrder, Story } from "story";
import { Timeline, visitRow } from "timeline";
import { visitDetail } from "visit";

// `compacted` holds the run's own id.
const writesOf = ({ update: { compacted, ...rest } }) => rest;
const scopeOf = ([one, other]) => (one ?? other).scope;
const placeOf = (visit) => visit.place.join("/");
const cardsOf = (visit) => visit.parts.flatMap((part) => part.cards);
const tookOtherWays = ([one, other]) => one?.name !== other?.name || wayOf(one) !== wayOf(other);

function wayOf(visit) {
  return visit?.way && visit.ways.join(" and ");
}

/** Leaves out of JSON the ids of tool calls, which a model makes up anew each time. */
function withoutCallIds(key, value) {
  if (key === "tool_calls" && Array.isArray(value)) return value.map((call) => ({ ...call, id: null }));
  return key === "tool_call_id" ? null : value;
}

const isSameWrite = (one, other) => JSON.stringify(one, withoutCallIds) === JSON.stringify(other, withoutCallIds);

/** Says how two visits at one place differ, or returns null if they do not. */
function describeDifference([one, other]) {
  if (!other) return `only the first goes on, to ${one.node}`;
  if (!one) return `only the second goes on, to ${other.node}`;
  if (one.name !== other.name) return `one is at ${one.node} and the other at ${other.node}`;
  if (wayOf(one) !== wayOf(other)) {
    const [first, second] = [one, other].map((visit) => wayOf(visit) ?? "no route yet");
    return `${one.node} left by ${first} in the first, and by ${second} in the second`;
  }
  const left = writesOf(one);
  const right = writesOf(other);
  const keys = Object.keys({ ...left, ...right }).filter((key) => !isSameWrite(left[key], right[key]));
  if (!keys.length) return null;
  const written = `${one.node} wrote ${keys.map(keyName).join(", ")} differently`;
  const within = findFirstOtherCard(one, other)?.within;
  return within ? `${written}, from a call in ${within} on` : written;
}

/** Returns the first of a visit's cards with another reply or other arguments than the other visit has there. */
function findFirstOtherCard(one, other) {
  const others = cardsOf(other);
  return cardsOf(one).find((card, at) => !isSameWrite(card.values, others[at]?.values));
}

/** Whether two visits of one node both ran other visits, and handed any sub-agent the same task. */
function ranTheSameInside([one, other]) {
  if (!one?.hasVisits || !other?.hasVisits || one.name !== other.name) return false;
  const [left, right] = [one, other].map((visit) => cardsOf(visit).find((card) => card.title?.startsWith("Tool ")));
  return isSameWrite([left?.title, left?.values], [right?.title, right?.values]);
}

/** Returns the position of the first pair that differs. A subgraph differs because a visit inside it does. */
function findFirst(pairs, differs) {
  let found = -1;
  for (const [at, pair] of pairs.entries()) {
    const isInside = found < 0 || placeOf(pair[0] ?? pair[1]).startsWith(`${placeOf(pairs[found][0])}/`);
    if (!isInside) break;
    if (!differs(pair)) continue;
    found = at;
    if (!ranTheSameInside(pair)) break;
  }
  return found;
}

/** Says where two runs first differ, which is the pair at `partAt`, and where their paths do. */
function describeParting(pairs, partAt) {
  if (partAt < 0) return "They took the same path, and wrote the same.";
  const describe = (at) => `visit ${scopeOf(pairs[at])}: ${describeDifference(pairs[at])}.`;
  const words = [h("b", "They part at "), describe(partAt)];
  const pathsPartAt = findFirst(pairs, tookOtherWays);
  if (pathsPartAt < 0) words.push(" Their paths are the same.");
  else if (pathsPartAt > partAt) words.push(` Their paths part at ${describe(pathsPartAt)}`);
  return words;
}

/** Pairs the runs' visits by their place. One of a pair is undefined where that run had no such visit. */
function pairVisits(stories) {
  const byPlace = stories.map((story) => new Map(story.visits.map((visit) => [placeOf(visit), visit])));
  const all = [...new Map([...byPlace[0], ...byPlace[1]]).values()].sort(inOrder);
  return all.map((visit) => byPlace.map((visits) => visits.get(placeOf(visit))));
}

export async function compareView({ signal, place }, ...ids) {
  if (ids.length !== 2 || !ids.every(Boolean)) {
    return empty("Comparing takes two runs", "Tick two in the list of runs, or name them:", "$ cogloom view RUN OTHER");
  }
  const stories = await Promise.all(ids.map(Story.load));
  const sides = stories.map((story) => ({
    story,
    head: h("header.head"),
    picture: new Picture().show(story.picture),
    detail: h(".detail"),
  }));
  const parting = h("button.parting", { onclick: () => timeline.pick(Math.max(partAt, 0)) });
  const timeline = new Timeline(signal, drawRow, showPair, keepPlace);
  let pairs = [];
  let partAt = -1;

  function drawRow(at) {
    const isAlike = partAt < 0 || at < partAt;
    const visits = pairs[at].map((visit) => (visit ? visitRow(visit) : h(".visit")));
    return h(".pair", { class: [at === partAt && "parts", isAlike && "alike"] }, visits);
  }

  function showPair(at) {
    for (const [index, { story, picture, detail }] of sides.entries()) {
      const visit = pairs[at][index];
      lightVisit(picture, visit);
      fill(detail, visit ? visitDetail(story, visit) : empty("It had no such visit"));
    }
  }

  function keepPlace() {
    place.scope = scopeOf(pairs[timeline.selected]);
  }

  function draw() {
    pairs = pairVisits(stories);
    partAt = findFirst(pairs, describeDifference);
    timeline.length = pairs.length;
    fill(parting, describeParting(pairs, partAt));
    for (const [index, { story, head, picture }] of sides.entries()) {
      const linkTo = visitPicker((scope) => timeline.pick(pairs.findIndex((pair) => pair[index]?.scope === scope)));
      fill(head, headline(story, linkTo, link(["run", story.id], "Open")));
      showPath(picture, story);
    }
    const keptAt = pairs.findIndex((pair) => scopeOf(pair) === place.scope);
    timeline.select(keptAt < 0 ? partAt : keptAt);
  }

  draw();
  keepLooking(signal, 1000, async () => {
    const areNew = await Promise.all(stories.map((story) => story.catchUp()));
    if (areNew.includes(true)) draw();
  });
  document.title = "Two runs";
  const [left, right] = sides;
  const middle = h(".middle", h(".graphs", left.picture.element, right.picture.element), timeline.element);
  return h(".workspace.compare",
    h(".heads", left.head, right.head),
    parting,
    h(".panes.sides", h(".side", left.detail), middle, h(".side", right.detail)));
}
