// One run: the graph, the timeline and the selected visit.
import { address, fill, h, link } from "dom";
import { get, has, isLive, keepLooking } from "api";
import { compareLink } from "blocks";
import { addToSuiteButton, loadMarks } from "curation";
import { drawCurve } from "curve";
import { Decisions } from "decisions";
import { forkButton } from "fork";
import { timeAxis } from "lanes";
import { count, cut, dotted, duration, empty, inputOf, notice, pill, toLine } from "parts";
import { Picture } from "picture";
import { setAddress } from "place";
import { isRated } from "reasons";
import { Story } from "story";
import { Timeline, visitRow } from "timeline";
import { visitDetail } from "visit";

const LENGTH = 300;

export async function loadStory(id) {
  return new Story(await get(`runs/${encodeURIComponent(id)}`));
}

/** Adds a run's latest events to its story, and returns whether anything is new. */
export async function catchUp(story) {
  const { last, status } = story;
  const more = await get(`runs/${story.id}`, { after: last });
  if (story.last === last) story.add(more);
  return story.last !== last || story.status !== status;
}

function describeUsage({ visits, usage, end }) {
  let tokens = count(usage.tokens, "token");
  if (usage.isEstimated) tokens = `about ${tokens}`;
  return dotted(count(visits.length, "visit"), count(usage.calls, "model call"), tokens, end && duration(end.seconds));
}

/** Lists a run's input and answer, why it stopped, and what it was unsure of. */
function listFacts({ start, end, given, status }) {
  const list = h("dl");
  const add = (label, ...value) => list.append(h("dt", label), h("dd", { tabindex: 0 }, value));
  const input = inputOf(given);
  if (input) {
    const isChanged = input !== inputOf(start?.values);
    add("Input", cut(input, LENGTH), isChanged && [" ", h("span.tag", "changed in this fork")]);
  }
  if (!end) return list;
  if (status !== "waiting") {
    const result = end.answer ?? end.output;
    if (result != null) {
      const sources = h("span.sources", end.sources.map((source) => h("span.tag", source)));
      add("Answer", h("b", cut(toLine(result), LENGTH)), sources);
    }
    if (end.reason) add("Stopped", cut(end.reason, LENGTH));
  }
  if (end.unresolved.length) {
    const doubts = end.unresolved.filter((doubt) => doubt !== end.reason);
    add("Unsure", cut(doubts.join(" "), LENGTH) || "See above.");
  }
  return list;
}

function resumeHint({ id, status, hasFile, start, end }) {
  if (!["interrupted", "failed"].includes(status) || !hasFile || start.eval_id) return null;
  return h("p.muted", !end && "Its process ended before it did. ", "Go on with ", h("code", `cogloom resume ${id}`));
}

export function headline(story, ...links) {
  const original = story.start?.fork_of;
  const title = h(".title",
    h("h1", story.graph),
    pill(story.status),
    h("code.muted", story.id),
    original && h("span.tag", `fork of ${original.run_id}`),
    h("span.muted.spent", describeUsage(story)),
    h(".links", links));
  const damage = `The record is damaged: ${count(story.unreadable, "event")} could not be read. This is what is left.`;
  return [title, listFacts(story), story.unreadable > 0 && notice(damage), resumeHint(story)];
}

/** Marks a visit's box and the arrows that it left by. With no visit, nothing is marked. */
export function lightVisit(picture, visit) {
  const box = visit && picture.boxOf(visit.node, visit.depth);
  const arrows = picture.arrowsOf(box, ...(visit?.ways ?? []));
  picture.light("selected", box, ...arrows.map((arrow) => arrow.id));
}

function relatedLinks({ id, start, hasFile }) {
  const original = start?.fork_of?.run_id;
  return [
    original && has(`runs/${original}`) && link(["compare", original, id], "Compare with the original"),
    start?.thread != null && has(`threads/${id}`) && link(["thread", id], "Conversation"),
    start?.eval_id && has(`evals/${start.eval_id}`) && link(["eval", start.eval_id], "Its eval"),
    isLive && hasFile && link(["graph", `of-${id}`], "Graph file"),
  ];
}

function blameNotice({ id, blame }, visit) {
  if (!blame || String(blame.visit) !== visit.scope) return null;
  const rescuedFork = compareLink("Compare with a rescued fork", id, blame.run_id);
  return notice(h("b", "The failure began here. "), `${blame.rescue}. `, rescuedFork);
}

export async function runView({ signal, place }, id, scope) {
  const [story, marksFor] = await Promise.all([loadStory(id), loadMarks()]);
  const head = h("header.head");
  const axis = h("");
  const chart = h("");
  const detail = h(".detail", { onpointerdown: stayOnVisit });
  const timeline = new Timeline(signal, (at) => visitRow(story.visits[at]), showVisit, stayOnVisit);
  const decisions = new Decisions(story, refresh);
  const picture = new Picture(pickNextVisitTo).show(story.picture);
  const followButton = h("button.quiet", { onclick: followRun }, "Follow the run");
  const marks = marksFor(story.id);
  const isMarkedWrong = () => Boolean(marks.querySelector(".failed[aria-pressed=true]"));
  const curation = isLive && [marks, addToSuiteButton(story.id, isMarkedWrong)];
  const pick = (at) => timeline.pick(at);
  const boxOf = (visit) => picture.boxOf(visit.node, visit.depth);
  let shownScope;
  let shownState; // All that the detail depends on, so that it is drawn again only when it would differ.
  let addressTimer;

  function pickNextVisitTo(node) {
    const visits = story.visits.filter((visit) => visit.node === node);
    const next = visits.find((visit) => visit.at > timeline.selected) ?? visits[0];
    if (next) pick(next.at);
  }

  /** Keeps the selected visit in view. Until the person picks one, the page follows the run. */
  function stayOnVisit() {
    place.scope = story.visits[timeline.selected]?.scope;
    followButton.hidden = !isLive || story.hasEnded;
    clearTimeout(addressTimer);
    addressTimer = setTimeout(updateAddress, 300);
  }

  function updateAddress() {
    if (signal.aborted) return;
    const parts = ["run", story.id];
    if (place.scope != null) parts.push(place.scope);
    setAddress(address(parts));
  }

  function followRun() {
    place.scope = null;
    draw();
  }

  function showVisit(at) {
    const visit = story.visits[at];
    lightVisit(picture, visit);
    const rated = story.verdicts.filter(({ verdict }) => isRated(verdict));
    fill(chart, drawCurve(rated, visit, pick));
    for (const bar of axis.querySelectorAll(".bar")) {
      bar.classList.toggle("selected", bar.dataset.scope === visit.scope);
    }
    const state = [visit.scope, visit.events.length, visit.way, visit.error, story.resumes, story.status].join();
    if (state === shownState) return;
    if (visit.scope !== shownScope && !story.pending.length) detail.parentElement?.scrollTo(0, 0);
    shownScope = visit.scope;
    shownState = state;
    const fork = forkButton(story, visit, picture.routesOf(boxOf(visit)));
    fill(detail, blameNotice(story, visit), visitDetail(story, visit, fork));
  }

  function draw() {
    fill(head, headline(story, relatedLinks(story), story.status !== "running" && curation));
    fill(axis, timeAxis(story, pick));
    picture.count(picture.countsOf(story.visits));
    picture.light("active", ...story.visits.filter((visit) => visit.isGoing || visit.isWaiting).map(boxOf));
    picture.light("broken", ...story.visits.filter((visit) => visit.error).map(boxOf));
    timeline.length = story.visits.length;
    followButton.hidden = !isLive || story.hasEnded || !place.scope;
    if (!timeline.length) {
      fill(detail, empty("No visit yet", "Each visit appears here as it begins."));
      return;
    }
    const { at } = story.visitAt(place.scope) ?? story.keyVisit;
    if (at === timeline.selected) {
      timeline.draw();
      showVisit(at);
    } else {
      timeline.select(at);
    }
  }

  async function refresh() {
    const isNew = await catchUp(story);
    if (isNew && !signal.aborted) draw();
    decisions.draw();
  }

  place.scope ??= scope;
  draw();
  decisions.draw();
  keepLooking(signal, 400, async () => {
    if (!story.hasEnded) await refresh();
  });
  document.title = `${story.graph} ${story.id}`;
  const hint = h("p.hint", h("span", h("kbd", "↑"), h("kbd", "↓"), " to step through the visits"), followButton);
  const panes = h(".panes.three",
    picture.element,
    h(".middle", chart, timeline.element, hint),
    h(".side", decisions.element, detail));
  return h(".workspace", head, panes, axis);
}
