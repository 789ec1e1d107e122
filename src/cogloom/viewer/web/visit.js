// All that happened in one visit.
import { h, link } from "dom";
import { has } from "api";
import { count, duration, exact, folded, notice, oneLine, section } from "parts";
import { planAt, verdictOf } from "reasons";

const MOST_EVENTS = 100;
const labelled = (label, value) => h(".labelled", h("h4", label), exact(value));
const heading = (name, ...notes) => [h("b", name), " ", h("span.muted", notes.filter(Boolean).join(" · "))];
const problem = (text) => text && h("p.problem", text);

function modelCall({ model, request, reply, error, seconds, cost, cost_estimated }) {
  const { messages, ...settings } = request;
  const said = (message) => labelled(message.role, message.tool_calls ? message : message.content);
  const tokens = reply?.tokens;
  const spent = tokens && `${tokens.estimated ? "about " : ""}${tokens.input.toLocaleString("en")} in, ${tokens.output.toLocaleString("en")} out`;
  const all = Array.isArray(messages) ? messages : [];
  return h(".card",
    h("p", heading("Model", model, spent, tokens?.cached && `${tokens.cached} cached`, duration(seconds), cost && `${cost_estimated ? "about " : ""}$${cost.toFixed(4)}`)),
    all.length > 1 && folded(`${count(all.length - 1, "earlier message")} in the prompt`, () => all.slice(0, -1).map(said)),
    all.slice(-1).map(said),
    reply && labelled(reply.finish === "stop" ? "reply" : `reply (${reply.finish})`, reply.text || reply.tool_calls),
    reply?.text && reply.tool_calls.length > 0 && labelled("tool calls", reply.tool_calls),
    problem(error),
    folded("Request settings", () => exact(settings)));
}

function toolCall(started, { events }) {
  const again = events.find((event) => event.type === "tool_started" && event.call === started.call && event.seq > started.seq)?.seq ?? Infinity;
  const ended = events.findLast((event) => event.type === "tool_finished" && event.call === started.call && event.seq < again);
  const notes = [ended ? duration(ended.seconds) : "no result yet", ended?.injected_by && `answered by the probe ${ended.injected_by}`];
  return h(".card", h("p", heading(`Tool ${started.tool}`, ...notes)), labelled("arguments", started.arguments),
    ended && (problem(ended.error) || folded(["Result ", h("span.muted", oneLine(ended.result))], () => exact(ended.result))));
}

const CARDS = {
  model_called: modelCall,
  tool_started: toolCall,
  tool_finished: (ended, { events }) => !events.some((event) => event.type === "tool_started" && event.call === ended.call) &&
    h(".card", h("p", heading(`Tool ${ended.tool}`, "not run")), problem(ended.error) || exact(ended.result)),
  recalled: ({ lines, tokens, left_out: leftOut, errors }) => h(".card",
    h("p", heading("Recalled", count(lines.length, "line"), count(tokens, "token"), leftOut && `${leftOut} did not fit`)),
    h("ul", lines.map((line) => h("li", h("span.tag", line.provider), line.text))),
    Object.entries(errors).map(([name, error]) => problem(`${name}: ${error}`))),
  assessed: ({ assessor, learned, result, error }) => h(".card",
    h("p", heading(`Assessor ${assessor}`, learned.length ? `learned ${count(learned.length, "thing")}` : "learned nothing")),
    h("ul", learned.map((item) => h("li", h("span.tag", item.kind), item.text, item.supersedes?.length > 0 && h("span.muted", " (a correction)")))),
    result != null && folded("Result", () => exact(result)), problem(error)),
  compacted: (event) => h(".card",
    h("p", heading("Compacted", event.strategy, `${event.original_tokens.toLocaleString("en")} → ${count(event.compacted_tokens, "token")}`)),
    h("p", `${event.kept} kept and ${event.moved} moved to memory. Of their exact values, ${event.in_context} are in context and ${event.by_recall} can be recalled.`),
    problem(event.lost.length > 0 && `Lost: ${event.lost.join(", ")}`), problem(event.error)),
  probed: ({ probe, passed, value, error, arms, run_id: fork }) => h(".card",
    h("p", heading(`Probe ${probe}`, passed === false && "failed", passed && "passed"), fork && has(`runs/${fork}`) && [" ", link(["run", fork], "Its run")]),
    (value ?? arms) != null && exact(value ?? arms), problem(error)),
  asked: ({ pending, decision }) => h(".card",
    h("p", heading("Asked a person", decision ? `${decision.by}: ${decision.choice.replace("_", " ")}` : "not decided")), exact(pending.question),
    decision?.text && labelled("they said", decision.text), decision?.arguments && labelled("they changed", decision.arguments)),
  item_finished: ({ index, total, result, error }) => folded(heading(`Item ${index + 1} of ${total}`, oneLine(error ?? result)), () => exact(error ?? result)),
  retried: ({ attempt, error }) => h(".card", h("p", heading(`Try ${attempt} failed`, "so the node was tried again")), problem(error)),
  noted: ({ text }) => h("p.muted", text),
};

function changes(story, visit) {
  return Object.entries(visit.update).map(([key, value]) => {
    const before = story.before(visit, key);
    const isSame = JSON.stringify(before) === JSON.stringify(value);
    const brief = story.adds(visit, key) ? `added ${oneLine(value)}` : isSame ? "unchanged" : before === undefined || typeof before === "object" ? oneLine(value) : `${oneLine(before)} → ${oneLine(value)}`;
    const whole = () => [before !== undefined && labelled("before", before), labelled(story.adds(visit, key) ? "added" : "after", value)];
    return folded([h("code", key), " ", h("span.muted", brief)], whole);
  });
}

export function visitDetail(story, visit, ...actions) {
  const events = visit.events.filter((event) => Object.hasOwn(CARDS, event.type));
  const cards = (some) => some.map((event) => CARDS[event.type](event, visit));
  const notes = [`visit ${visit.scope}`, visit.tokens && count(visit.tokens, "token"), visit.seconds != null && duration(visit.seconds), 
    visit.after.length > 1 && `joins visits ${visit.after.join(" and ")}`, visit.next && `then ${[visit.next].flat().join(" and ")}`];
  return [
    h("header", h("h2", heading(visit.probe ?? visit.node, ...notes)), actions),
    story.changed?.at === visit.at && notice("Changed before this visit: ", h("code", oneLine(story.changed.update))),
    problem(visit.error),
    verdictOf(visit),
    planAt(story, visit),
    events.length > 0 && section("What happened", cards(events.slice(0, MOST_EVENTS)),
      events.length > MOST_EVENTS && folded(`${events.length - MOST_EVENTS} more`, () => cards(events.slice(MOST_EVENTS)))),
    Object.keys(visit.update).length > 0 && section("State changes", changes(story, visit)),
    visit.way && !events.length && !Object.keys(visit.update).length && h("p.muted", "It called nothing, and changed no state."),
  ];
}
