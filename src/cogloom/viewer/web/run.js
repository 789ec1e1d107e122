// One run: the graph, the timeline and the selected visit.
import { address, fill, h, link } from "dom";
import { decisionOn, forkAt } from "acting";
import { get, has, isLive, keepLooking } from "api";
import { curve } from "curve";
import { count, duration, empty, notice, oneLine, pill } from "parts";
import { Picture } from "picture";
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
  const { input, ...others } = start?.values ?? {};
  const result = end?.answer ?? end?.output;
  const line = (label, value, ...more) => [h("dt", label), h("dd", { tabindex: 0 }, value, more)];
  return [
    h(".title", h("h1", story.graph), pill(story.status), h("code.muted", story.id), h("span.muted.spent", spent.filter(Boolean).join(" · ")), h(".links", links)),
    h("dl",
      (input || Object.keys(others).length > 0) && line("Input", input || oneLine(others)),
      result != null && line("Answer", h("b", typeof result === "string" ? result : JSON.stringify(result)), h("span.sources", end.sources.map((source) => h("span.tag", source)))),
      end?.reason && story.status !== "waiting" && line("Stopped", end.reason),
      end?.unresolved.length > 0 && line("Unsure", end.unresolved.filter((each) => each !== end.reason).join(" ") || "See above.")),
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
    start?.eval_id && has(`evals/${start.eval_id}`) && link(["eval", start.eval_id], "Its eval"),
    isLive && hasFile && link(["graph", `of-${id}`], "Graph file"),
  ];
}

export async function runView(signal, id, scope) {
  const story = await storyOf(id);
  const [head, chart, waiting, detail] = [h("header.head"), h(""), h(""), h(".detail")];
  const timeline = new Timeline(signal, (at) => visitRow(story.visits[at], story.status), show);
  const picture = new Picture((node) => {
    const its = story.visits.filter((visit) => visit.node === node);
    if (its.length) timeline.select((its.find((visit) => visit.at > timeline.selected) ?? its[0]).at);
  }).show(story.picture);
  let shown, asked, linking;

  function show(at) {
    const visit = story.visits[at];
    lightUp(picture, visit);
    fill(chart, curve(story.verdicts, at, (picked) => timeline.select(picked)));
    const state = [at, visit.events.length, visit.way, story.status].join();
    if (state === shown) return; // So that what has been unfolded stays so.
    if (!shown?.startsWith(`${at},`) && !story.pending.length) detail.parentElement?.scrollTo(0, 0);
    shown = state;
    fill(detail, visitDetail(story, visit, forkAt(story, visit, picture.routesOf(picture.boxOf(visit.node, visit.depth)))));
    clearTimeout(linking);
    linking = setTimeout(() => signal.aborted || history.replaceState(null, "", address(["run", story.id, visit.scope])), 300);
  }

  function draw(at) {
    fill(head, headline(story, related(story)));
    picture.count(picture.countsOf(story.visits));
    const open = ["running", "waiting"].includes(story.status) ? story.visits.filter((visit) => !visit.way) : [];
    picture.light("active", ...open.map((visit) => picture.boxOf(visit.node, visit.depth)));
    picture.light("broken", ...story.visits.filter((visit) => visit.error).map((visit) => picture.boxOf(visit.node, visit.depth)));
    if (asked !== (asked = story.pending.map((each) => each.id).join())) {
      fill(waiting, story.pending.map((each) => decisionOn(story, each, refresh)));
    }
    timeline.length = story.visits.length;
    if (!timeline.length) fill(detail, empty("No visit yet", "Each visit appears here as it begins."));
    if (at !== timeline.selected || !timeline.length) return timeline.select(at);
    timeline.draw();
    show(at);
  }

  async function refresh() {
    const isFollowing = timeline.selected === story.visits.length - 1;
    if ((await catchUp(story)) && !signal.aborted) draw(isFollowing ? story.visits.length - 1 : timeline.selected);
  }

  draw((story.visits.find((visit) => visit.scope === scope) ?? story.telling)?.at ?? 0);
  keepLooking(signal, 400, async () => ["completed", "escalated"].includes(story.status) || refresh());
  document.title = `${story.graph} ${story.id}`;
  const hint = h("p.hint", h("kbd", "↑"), h("kbd", "↓"), " to step through the visits");
  return h(".workspace", head, h(".panes.three", picture.element, h(".middle", chart, timeline.element, hint), h(".side", waiting, detail)));
}
