// One run: the graph, the timeline and the selected visit.
import { address, fill, h, link } from "dom";
import { has, isLive, keepLooking } from "api";
import { addToSuiteButton, loadMarks } from "curation";
import { drawCurve } from "curve";
import { Decisions } from "decisions";
import { forkButton } from "fork";
import { headline, visitPicker } from "headline";
import { timeAxis } from "lanes";
import { empty, notice } from "parts";
import { Picture } from "picture";
import { setAddress } from "place";
import { Story } from "story";
import { Timeline, visitRow } from "timeline";
import { drawTranscript } from "transcript";
import { visitDetail } from "visit";

/** Marks a visit's box and the arrows that it left by. With no visit, nothing is marked. */
export function lightVisit(picture, visit) {
  const box = visit && picture.boxOf(visit.node, visit.depth);
  const arrows = picture.arrowsOf(box, ...(visit?.ways ?? []));
  picture.light("selected", box, ...arrows.map((arrow) => arrow.id));
}

/** Lays a run's path over its picture, which a LangGraph app changes when it takes an edge that it never declared. */
export function showPath(picture, story) {
  if (picture.data !== story.picture) picture.show(story.picture);
  picture.count(story.counts);
}

function relatedLinks({ id, heading, hasFile, blame }) {
  const { fork_of: original, resumes } = heading;
  const evalId = heading.eval_id ?? blame?.eval_id;
  return [
    original && has(`runs/${original}`) && link(["compare", original, id], "Compare with the original"),
    resumes && has(`runs/${resumes}`) && link(["run", resumes], "Before the interrupt"),
    heading.has_thread && has(`threads/${id}`) && link(["thread", id], "Conversation"),
    evalId && has(`evals/${evalId}`) && link(["eval", evalId], "Its eval"),
    isLive && hasFile && link(["graph", `of-${id}`], "Graph file"),
  ];
}

function blameNotice(story, visit) {
  if (story.blame?.run_id !== story.id || story.blame.scope !== visit.scope) return null;
  return notice(h("b", "The failure began here. "), `${story.blame.rescue}.`);
}

export async function runView({ signal, place }, id, scope) {
  const [story, marksFor] = await Promise.all([Story.load(id), loadMarks()]);
  const head = h("header.head");
  const axis = h("");
  const chart = h("");
  const detail = h(".detail", { onpointerdown: stayOnVisit });
  const transcript = h("");
  const tabs = ["Visit", "Transcript"].map((name) => h("button", { role: "tab", onclick: () => showTab(name) }, name));
  const timeline = new Timeline(signal, (at) => visitRow(story.visits[at]), showVisit, openVisit);
  const decisions = new Decisions(story, refresh);
  const picture = new Picture(pickNextVisitTo).show(story.picture);
  const followButton = h("button.quiet", { onclick: followRun }, "Follow the run");
  const marks = marksFor(story.id);
  const curation = isLive && [marks, addToSuiteButton(story.id)];
  const pick = (at) => timeline.pick(at);
  const linkTo = visitPicker((scope) => pick(story.visitAt(scope).at));
  const boxOf = (visit) => picture.boxOf(visit.node, visit.depth);
  let shownScope;
  let shownAs; // What the detail showed, so that it is drawn again only when it would differ.
  let addressTimer;

  function pickNextVisitTo(node) {
    const visits = story.visits.filter((visit) => visit.node === node);
    const next = visits.find((visit) => visit.at > timeline.selected) ?? visits[0];
    if (next) pick(next.at);
  }

  function showTab(name) {
    place.tab = name;
    for (const tab of tabs) tab.setAttribute("aria-selected", String(tab.textContent === name));
    detail.hidden = name !== "Visit";
    fill(transcript, name === "Transcript" && drawTranscript(story.id, story.transcript, linkTo));
  }

  function openVisit() {
    stayOnVisit();
    showTab("Visit");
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
    fill(chart, drawCurve(story.ratedVerdicts, visit, pick));
    for (const bar of axis.querySelectorAll(".bar")) {
      bar.classList.toggle("selected", bar.dataset.scope === visit.scope);
    }
    const cards = visit.parts.flatMap((part) => part.cards).map((card) => card.notes);
    const looks = JSON.stringify([visit.scope, cards, visit.way, visit.error, visit.changed, story.status]);
    if (looks === shownAs) return;
    if (visit.scope !== shownScope && !story.pending.length) detail.parentElement?.scrollTo(0, 0);
    shownScope = visit.scope;
    shownAs = looks;
    const fork = forkButton(story, visit, picture.routesOf(boxOf(visit)));
    fill(detail, blameNotice(story, visit), visitDetail(story, visit, fork));
    requestAnimationFrame(() => detail.querySelector(".blamed")?.scrollIntoView({ block: "nearest" }));
  }

  function draw() {
    fill(head, headline(story, linkTo, relatedLinks(story), story.status !== "running" && curation));
    fill(axis, timeAxis(story, pick));
    showPath(picture, story);
    showTab(place.tab ?? "Visit");
    picture.light("active", ...story.visits.filter((visit) => visit.isActive).map(boxOf));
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
    const isNew = await story.catchUp();
    if (isNew && !signal.aborted) draw();
    await decisions.draw();
  }

  place.scope ??= scope;
  draw();
  await decisions.draw();
  keepLooking(signal, 400, async () => {
    if (!story.hasEnded) await refresh();
  });
  document.title = `${story.graph} ${story.id}`;
  const hint = h("p.hint", h("span", h("kbd", "↑"), h("kbd", "↓"), " to step through the visits"), followButton);
  const panes = h(".panes.three",
    picture.element,
    h(".middle", chart, timeline.element, hint),
    h(".side", decisions.element, h(".tabs", { role: "tablist" }, tabs), detail, transcript));
  return h(".workspace", head, panes, axis);
}
