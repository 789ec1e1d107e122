// Two runs side by side, and where they part.
import { fill, h, link } from "dom";
import { keepLooking } from "api";
import { empty, isSameData, keyName } from "parts";
import { Picture } from "picture";
import { catchUp, headline, lightVisit, loadStory } from "run";
import { inOrder } from "story";
import { Timeline, visitRow } from "timeline";
import { visitDetail } from "visit";

// `compacted` holds the run's own id.
const writesOf = ({ update: { compacted, ...rest } }) => rest;
const scopeOf = ([one, other]) => (one ?? other).scope;
const tookOneWay = ([one, other]) => one?.node === other?.node && one?.way === other?.way;

/** Says how two visits at one place differ, or returns null if they do not. */
function describeDifference([one, other]) {
  if (!other) return `only the first goes on, to ${one.node}`;
  if (!one) return `only the second goes on, to ${other.node}`;
  if (one.node !== other.node) return `one is at ${one.node} and the other at ${other.node}`;
  if (one.way !== other.way) {
    const wayOf = (visit) => visit.way ?? "no route yet";
    return `${one.node} left by ${wayOf(one)} in the first, and by ${wayOf(other)} in the second`;
  }
  const left = writesOf(one);
  const right = writesOf(other);
  const keys = Object.keys({ ...left, ...right }).filter((key) => !isSameData(left[key], right[key]));
  if (!keys.length) return null;
  return `${one.node} wrote a different ${keys.map(keyName).join(", ")}`;
}

/** Says where two runs first differ, which is the pair at `partAt`, and where their paths do. */
function describeParting(pairs, partAt) {
  if (partAt < 0) return "They took the same path, and wrote the same.";
  const describe = (at) => `visit ${scopeOf(pairs[at])}: ${describeDifference(pairs[at])}.`;
  const words = [h("b", "They part at "), describe(partAt)];
  const pathsPartAt = pairs.findIndex((pair) => !tookOneWay(pair));
  if (pathsPartAt < 0) words.push(" Their paths are the same.");
  else if (pathsPartAt > partAt) words.push(` Their paths part at ${describe(pathsPartAt)}`);
  return words;
}

/** Pairs the runs' visits by their scope. One of a pair is undefined where that run had no such visit. */
function pairVisits(stories) {
  const byScope = stories.map((story) => new Map(story.visits.map((visit) => [visit.scope, visit])));
  const all = [...new Map([...byScope[0], ...byScope[1]]).values()].sort(inOrder);
  return all.map(({ scope }) => byScope.map((visits) => visits.get(scope)));
}

export async function compareView({ signal, place }, ...ids) {
  if (ids.length !== 2 || !ids.every(Boolean)) {
    return empty("Comparing takes two runs", "Tick two in the list of runs, or name them:", "$ cogloom view RUN OTHER");
  }
  const stories = await Promise.all(ids.map(loadStory));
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
    partAt = pairs.findIndex(describeDifference);
    timeline.length = pairs.length;
    fill(parting, describeParting(pairs, partAt));
    for (const { story, head, picture } of sides) {
      fill(head, headline(story, link(["run", story.id], "Open")));
      picture.count(picture.countsOf(story.visits));
    }
    const keptAt = pairs.findIndex((pair) => scopeOf(pair) === place.scope);
    timeline.select(keptAt < 0 ? partAt : keptAt);
  }

  draw();
  keepLooking(signal, 1000, async () => {
    const areNew = await Promise.all(stories.map(catchUp));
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
