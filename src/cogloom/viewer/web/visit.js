// All that happened in one visit.
import { h, link } from "dom";
import { has } from "api";
import { count, cut, decided, duration, exact, folded, keyName, notice, oneLine, section } from "parts";
import { planAt } from "plans";
import { verdictOf } from "reasons";
import { partsOf } from "story";

const MOST = 100;
const labelled = (label, value) => h(".labelled", h("h4", label), exact(value));
const heading = (name, ...notes) => [h("b", name), " ", h("span.muted", notes.filter(Boolean).join(" · "))];
const problem = (text) => text && h("p.problem", cut(text, 1200));

function modelCall({ model, request, reply, error, seconds, cost, cost_estimated }, key) {
  const { messages, ...settings } = request;
  const said = (message) => labelled(message.role, message.tool_calls ? message : message.content);
  const tokens = reply?.tokens;
  const spent = tokens && `${tokens.estimated ? "about " : ""}${tokens.input.toLocaleString("en")} in, ${tokens.output.toLocaleString("en")} out`;
  const all = Array.isArray(messages) ? messages : [];
  return h(".card",
    h("p", heading("Model", model, spent, tokens?.cached && `${tokens.cached} cached`, duration(seconds), cost && `${cost_estimated ? "about " : ""}$${cost.toFixed(4)}`)),
    all.length > 1 && folded(`${key} prompt`, `${count(all.length - 1, "earlier message")} in the prompt`, () => all.slice(0, -1).map(said)),
    all.slice(-1).map(said),
    reply && labelled(reply.finish === "stop" ? "reply" : `reply (${reply.finish})`, reply.text || reply.tool_calls),
    reply?.text && reply.tool_calls.length > 0 && labelled("tool calls", reply.tool_calls),
    problem(error),
    folded(`${key} settings`, "Request settings", () => exact(settings)));
}

const outcomeOf = (ended, key) => [
  problem(ended.error) || folded(`${key} result`, ["Result ", h("span.muted", oneLine(ended.result))], () => exact(ended.result)),
  ended.outcome_unknown && h("p.muted", "It may still have taken effect."),
];
const eventsOfCall = ({ call }, { events }) => events.filter((event) => event.call === call && event.type.startsWith("tool_"));

/** Each try at a call has a card, with its own outcome. */
function toolCall(started, key, visit) {
  const its = eventsOfCall(started, visit);
  const [next, tries] = [its[its.indexOf(started) + 1], its.filter((event) => event.type === "tool_started")];
  const ended = next?.type === "tool_finished" && next;
  const how = ended ? [ended.error && "failed", duration(ended.seconds)] : [!next && visit.isGoing ? "running" : "no result was recorded"];
  const notes = [tries.length > 1 && `try ${tries.indexOf(started) + 1} of ${tries.length}`, ...how, ended?.from_record && "answered from the record", ended?.injected_by && `answered by the probe ${ended.injected_by}`];
  return h(".card", h("p", heading(`Tool ${started.tool}`, ...notes)), labelled("arguments", started.arguments), ended && outcomeOf(ended, key));
}

/** An outcome with no try of its own: the call was refused, or a person said what had come of it. */
function toolOutcome(ended, key, visit) {
  const its = eventsOfCall(ended, visit);
  const at = its.indexOf(ended);
  return its[at - 1]?.type !== "tool_started" && h(".card", h("p", heading(`Tool ${ended.tool}`, at ? "not run again" : "not run")), outcomeOf(ended, key));
}

const CARDS = {
  model_called: modelCall,
  inner_call: ({ model, run_id: inner }) => h("p.muted", `A run that was started here asked ${model}.`, has(`runs/${inner}`) && [" ", link(["run", inner], "That run")]),
  tool_started: toolCall,
  tool_finished: toolOutcome,
  recalled: ({ lines, tokens, left_out: leftOut, errors }) => h(".card",
    h("p", heading("Recalled", count(lines.length, "line"), count(tokens, "token"), leftOut && `${leftOut} did not fit`)),
    h("ul", lines.map((line) => h("li", h("span.tag", line.provider), line.text))),
    Object.entries(errors).map(([name, error]) => problem(`${name}: ${error}`))),
  assessed: ({ assessor, learned, result, error }, key) => h(".card",
    h("p", heading(`Assessor ${assessor}`, learned.length ? `learned ${count(learned.length, "thing")}` : "learned nothing")),
    h("ul", learned.map((item) => h("li", h("span.tag", item.kind), item.text, item.supersedes?.length > 0 && h("span.muted", " (a correction)")))),
    result != null && folded(key, "Result", () => exact(result)), problem(error)),
  compacted: (event) => h(".card",
    h("p", heading("Compacted", event.strategy, `${event.original_tokens.toLocaleString("en")} → ${count(event.compacted_tokens, "token")}`)),
    h("p", `${event.kept} kept and ${event.moved} moved to memory. Of their exact values, ${event.in_context} are in context and ${event.by_recall} can be recalled.`),
    problem(event.lost.length > 0 && `Lost: ${event.lost.join(", ")}`), problem(event.error)),
  probed: ({ probe, passed, value, error, arms, run_id: fork }) => h(".card",
    h("p", heading(`Probe ${probe}`, passed === false && "failed", passed && "passed"), fork && has(`runs/${fork}`) && [" ", link(["run", fork], "Its run")]),
    (value ?? arms) != null && exact(value ?? arms), problem(error)),
  asked: ({ pending, decision }) => h(".card",
    h("p", heading("Asked a person", decision ? decided(decision) : "not decided")), exact(pending.question),
    decision?.text && labelled("they said", decision.text), decision?.arguments && labelled("they changed it to", decision.arguments)),
  item_finished: ({ result, error }) => problem(error) || labelled("result", result),
  retried: ({ attempt, error }) => h(".card", h("p", heading(`Try ${attempt} failed`, "so the node was tried again")), problem(error)),
  noted: ({ text }) => h("p.muted", text),
};

function changes(story, visit) {
  return Object.entries(visit.update).map(([key, value]) => {
    const before = story.before(visit, key);
    const isSame = JSON.stringify(before) === JSON.stringify(value);
    const brief = story.adds(visit, key) ? `added ${oneLine(value)}` : isSame ? "unchanged" : before === undefined || typeof before === "object" ? oneLine(value) : `${oneLine(before)} → ${oneLine(value)}`;
    const whole = () => [before !== undefined && labelled("before", before), labelled(story.adds(visit, key) ? "added" : "after", value)];
    return folded(`${story.id} ${visit.scope} state ${key}`, [h("code", keyName(key)), " ", h("span.muted", brief)], whole);
  });
}

/** Each step and item has its own calls, however they were interleaved. */
function happenings(story, visit) {
  const source = story.nodes.get(visit.node)?.each;
  const items = source && story.before(visit, source);
  const some = (key, all, draw) => [all.slice(0, MOST).map(draw), all.length > MOST && folded(`${story.id} ${visit.scope} ${key}`, `${all.length - MOST} more`, () => all.slice(MOST).map(draw))];
  const cards = ({ id, events }) => some(`${id} more`, events.filter((event) => Object.hasOwn(CARDS, event.type)), (event) => CARDS[event.type](event, `${story.id} ${event.seq}`, visit));
  return some("more parts", partsOf(visit), (part) => {
    const { id, name, index, goal, ended, error } = part;
    if (!name) return cards(part);
    const item = Array.isArray(items) && index !== null ? items[index] : undefined;
    const summary = [heading(ended ? `${name} of ${ended.total}` : name, goal, item !== undefined && oneLine(item), ended && !error && `→ ${oneLine(ended.result)}`)];
    const contents = () => [goal?.length > 50 && h("p.muted", cut(goal, 400)), item !== undefined && labelled("item", item), cards(part)];
    return h(".part", folded(`${story.id} ${visit.scope} ${id}`, [error && h("span.problem", "✕ "), summary], contents, index === null || !ended || Boolean(error)));
  }).flat(Infinity).filter(Boolean);
}

export function visitDetail(story, visit, ...actions) {
  const happened = happenings(story, visit);
  const notes = [`visit ${visit.scope}`, visit.tokens && count(visit.tokens, "token"), visit.seconds != null && duration(visit.seconds),
    visit.after.length > 1 && `joins visits ${visit.after.join(" and ")}`, visit.next && `then ${[visit.next].flat().join(" and ")}`];
  return [
    h("header", h("h2", heading(visit.probe ?? visit.node, ...notes)), actions),
    visit.changed && notice("Changed before this visit: ", h("code", cut(JSON.stringify(visit.changed), 300))),
    problem(visit.error),
    verdictOf(visit),
    planAt(story, visit),
    happened.length > 0 && section("What happened", happened),
    Object.keys(visit.update).length > 0 && section("State changes", changes(story, visit)),
    visit.way && !visit.hasVisits && !happened.length && !Object.keys(visit.update).length && h("p.muted", "It called nothing, and changed no state."),
  ];
}
