// What ran side by side, on a time axis. Time spent waiting for a person is left out.
import { h } from "dom";
import { duration, folded, grouped } from "parts";

const MOST_BARS = 2000;

/** Returns one bar for a visit or, if it had several steps or items, a bar for each of those. */
function barsOf(visit) {
  let name = visit.node.split("/").at(-1);
  if (visit.item) name += `, item ${visit.item}`;
  const parts = visit.parts.filter((part) => part.name);
  if (parts.length < 2) return [{ visit, name, from: visit.began, to: visit.ended, hasFailed: visit.error }];
  return parts.map((part) => ({
    visit,
    name: `${name}, ${part.name.toLowerCase()}`,
    from: part.began,
    to: part.ended,
    hasFailed: part.has_failed,
    isPart: true,
  }));
}

/** Whether a lane is kept for another item than a bar's, because that item has visits still to come. */
function isKeptFrom(bar, lane) {
  const { item, pass, next } = lane.at(-1).visit;
  return item && pass !== bar.visit.pass && next && next !== "end";
}

/**
 * Puts bars in lanes, where a branch or an item keeps its own.
 * A branch takes no lane that another has used since they parted.
 */
function assignLanes(bars, story) {
  const lanes = [];
  for (const bar of bars) {
    const before = bar.isPart ? [] : bar.visit.after.map(story.visitAt).filter(Boolean);
    let freeSince = bar.from;
    if (bar.visit.inBranch && before.length) freeSince = Math.max(...before.map((visit) => visit.ended));
    const free = lanes.filter((lane) => lane.at(-1).to <= freeSince && !isKeptFrom(bar, lane));
    const chosen = free.find((lane) => before.includes(lane.at(-1).visit)) ?? free[0];
    if (chosen) chosen.push(bar);
    else lanes.push([bar]);
  }
  return lanes;
}

/** Draws the visits that have no visits inside them. Returns null if nothing ran beside anything else. */
export function timeAxis(story, onPick) {
  const innermost = story.visits.filter((visit) => !visit.hasVisits && !visit.probe);
  const bars = innermost.flatMap(barsOf).sort((one, other) => one.from - other.from);
  const lanes = assignLanes(bars.slice(0, MOST_BARS), story);
  if (lanes.length < 2) return null;
  const start = bars[0].from;
  const span = Math.max(...lanes.map((lane) => lane.at(-1).to)) - start || 1;
  const share = (seconds) => `${(100 * seconds) / span}%`;

  function drawBar({ visit, name, from, to, hasFailed }) {
    const attributes = {
      class: hasFailed && "failed",
      "data-scope": visit.scope,
      title: `${name}: ${duration(to - from)}`,
      onclick: () => onPick(visit.at),
      style: { left: share(from - start), width: share(to - from) },
    };
    return h("button.bar", attributes, name);
  }

  let summary = "Side by side in time";
  if (bars.length > MOST_BARS) summary += `: the first ${grouped(MOST_BARS)}`;
  const contents = () => [
    h(".lanes", lanes.map((lane) => h(".lane", lane.map(drawBar)))),
    h(".ticks", [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", duration(part * span)))),
  ];
  return h(".axis", folded(`${story.id} time`, summary, contents, true));
}
