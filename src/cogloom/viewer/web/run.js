// One run: the graph, the timeline and the selected visit.
import { address, fill, h, link } from "dom";
import { get, has, isLive, keepLooking } from "api";
import { intervention } from "blame";
import { addToSuite, labeller } from "curation";
import { curve } from "curve";
import { Decisions } from "decisions";
import { forkAt } from "fork";
import { timeAxis } from "lanes";
import { count, cut, duration, empty, inputOf, notice, pill } from "parts";
import { Picture } from "picture";
import { setAddress } from "place";
import { isRated } from "reasons";
import { Story } from "story";
import { Timeline, visitRow } from "timeline";
import { visitDetail } from "visit";

export async function storyOf(id) {
  return new Story(await get(`runs/${encodeURIComponent(id)}`));
}

/** Whether anything is new. */
export async function catchUp(story) {
  const { last, status } = story;
  const more = await get(`runs/${story.id}`, { after: last });
  if (story.last === last) story.add(more);
  return story.last !== last || story.status !== status;
}

export function headline(story, ...links) {
  const { start, end, usage } = story;
  const spent = [count(story.visits.length, "visit"), count(usage.calls, "model call"),
    (usage.isEstimated ? "about " : "") + count(usage.tokens, "token"), end && duration(end.seconds)];
  const [input, original] = [inputOf(story.given), inputOf(start?.values)];
  const result = story.status === "waiting" ? null : end?.answer ?? end?.output;
  const line = (label, ...value) => [h("dt", label), h("dd", { tabindex: 0 }, value)];
  return [
    h(".title", h("h1", story.graph), pill(story.status), h("code.muted", story.id), start?.fork_of && h("span.tag", `fork of ${start.fork_of.run_id}`),
      h("span.muted.spent", spent.filter(Boolean).join(" · ")), h(".links", links)),
    h("dl",
      input && line("Input", cut(input, 300), input !== original && [" ", h("span.tag", "changed in this fork")]),
      result != null && line("Answer", h("b", cut(typeof result === "string" ? result : JSON.stringify(result), 300)), h("span.sources", end.sources.map((source) => h("span.tag", source)))),
      end?.reason && story.status !== "waiting" && line("Stopped", cut(end.reason, 300)),
      end?.unresolved.length > 0 && line("Unsure", cut(end.unresolved.filter((each) => each !== end.reason).join(" "), 300) || "See above.")),
    story.unreadable > 0 && notice(`The record is damaged: ${count(story.unreadable, "event")} could not be read. This is what is left.`),
    ["interrupted", "failed"].includes(story.status) && story.hasFile && !start.eval_id &&
      h("p.muted", !end && "Its process ended before it did. ", "Go on with ", h("code", `cogloom resume ${story.id}`)),
  ];
}

export function lightUp(picture, visit) {
  const box = visit && picture.boxOf(visit.node, visit.depth);
  picture.light("selected", box, ...picture.arrowsOf(box, ...visit?.ways ?? []).map((arrow) => arrow.id));
}

function related({ id, start, hasFile }) {
  const original = start?.fork_of?.run_id;
  return [
    original && has(`runs/${original}`) && link(["compare", original, id], "Compare with the original"),
    start?.thread != null && has(`threads/${id}`) && link(["thread", id], "Conversation"),
    start?.eval_id && has(`evals/${start.eval_id}`) && link(["eval", start.eval_id], "Its eval"),
    isLive && hasFile && link(["graph", `of-${id}`], "Graph file"),
  ];
}

function cause({ id, blame }, visit) {
  return String(blame?.visit) === visit.scope && notice(h("b", "The failure began here. "), `${intervention(blame)}. `,
    has(`runs/${blame.run_id}`) && link(["compare", id, blame.run_id], "Compare with a rescued fork"));
}

export async function runView({ signal, place }, id, scope) {
  const [story, marksFor] = await Promise.all([storyOf(id), labeller()]);
  const [head, axis, chart, detail] = [h("header.head"), h(""), h(""), h(".detail", { onpointerdown: stay })];
  const timeline = new Timeline(signal, (at) => visitRow(story.visits[at]), show, stay);
  const decisions = new Decisions(story, refresh);
  const pick = (at) => timeline.pick(at);
  const picture = new Picture((node) => {
    const its = story.visits.filter((visit) => visit.node === node);
    if (its.length) pick((its.find((visit) => visit.at > timeline.selected) ?? its[0]).at);
  }).show(story.picture);
  const follow = h("button.quiet", { onclick: () => ((place.scope = null), draw()) }, "Follow the run");
  const marks = marksFor(story.id);
  const keeping = isLive && [marks, addToSuite(story.id, () => Boolean(marks.querySelector(".failed[aria-pressed=true]")))];
  let shown, linking;

  /** Until the person picks a visit, the page follows the run. */
  function stay() {
    place.scope = story.visits[timeline.selected]?.scope;
    follow.hidden = !isLive || story.hasEnded;
    clearTimeout(linking);
    linking = setTimeout(() => signal.aborted || setAddress(address(["run", story.id, place.scope ?? []].flat())), 300);
  }

  function show(at) {
    const visit = story.visits[at];
    lightUp(picture, visit);
    fill(chart, curve(story.verdicts.filter(({ verdict }) => isRated(verdict)), visit, pick));
    axis.querySelectorAll(".bar").forEach((bar) => bar.classList.toggle("selected", bar.dataset.scope === visit.scope));
    const state = [visit.scope, visit.events.length, visit.way, visit.error, story.resumes, story.status].join();
    if (state === shown) return;
    if (!shown?.startsWith(`${visit.scope},`) && !story.pending.length) detail.parentElement?.scrollTo(0, 0);
    shown = state;
    fill(detail, cause(story, visit), visitDetail(story, visit, forkAt(story, visit, picture.routesOf(picture.boxOf(visit.node, visit.depth)))));
  }

  function draw() {
    const boxes = (isSo) => story.visits.filter(isSo).map((visit) => picture.boxOf(visit.node, visit.depth));
    fill(head, headline(story, related(story), story.status !== "running" && keeping));
    fill(axis, timeAxis(story, pick));
    picture.count(picture.countsOf(story.visits));
    picture.light("active", ...boxes((visit) => visit.isGoing || visit.isWaiting));
    picture.light("broken", ...boxes((visit) => visit.error));
    timeline.length = story.visits.length;
    follow.hidden = !isLive || story.hasEnded || !place.scope;
    if (!timeline.length) return fill(detail, empty("No visit yet", "Each visit appears here as it begins."));
    const { at } = story.visitAt(place.scope) ?? story.telling;
    if (at !== timeline.selected) return timeline.select(at);
    timeline.draw();
    show(at);
  }

  async function refresh() {
    if ((await catchUp(story)) && !signal.aborted) draw();
    decisions.draw();
  }

  place.scope ??= scope;
  draw();
  decisions.draw();
  keepLooking(signal, 400, async () => story.hasEnded || refresh());
  document.title = `${story.graph} ${story.id}`;
  const hint = h("p.hint", h("span", h("kbd", "↑"), h("kbd", "↓"), " to step through the visits"), follow);
  return h(".workspace", head, h(".panes.three", picture.element, h(".middle", chart, timeline.element, hint), h(".side", decisions.element, detail)), axis);
}
