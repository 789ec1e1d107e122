// A card for each kind of event in a visit.
import { h, link } from "dom";
import { has } from "api";
import { count, cut, decided, dotted, duration, exact, folded, grouped, oneLine } from "parts";

export const labelled = (label, value) => h(".labelled", h("h4", label), exact(value));
export const heading = (name, ...notes) => [h("b", name), " ", h("span.muted", dotted(...notes))];
export const problem = (text) => text && h("p.problem", cut(text, 1200));

const card = (title, ...body) => h(".card", h("p", title), body);
const about = (text, isEstimated) => (isEstimated ? `about ${text}` : text);

function linkToRun(runId, text) {
  if (!runId || !has(`runs/${runId}`)) return null;
  return [" ", link(["run", runId], text)];
}

function drawMessage(message) {
  return labelled(message.role, message.tool_calls ? message : message.content);
}

function drawReply({ finish, text, tool_calls: calls }) {
  const label = finish === "stop" ? "reply" : `reply (${finish})`;
  if (!text) return labelled(label, calls);
  return [labelled(label, text), calls.length > 0 && labelled("tool calls", calls)];
}

function modelCard({ model, request, reply, error, seconds, cost, cost_estimated: isCostEstimated }, key) {
  const { messages, ...settings } = request;
  const prompt = Array.isArray(messages) ? messages : [];
  const earlier = prompt.slice(0, -1);
  const tokens = reply?.tokens;
  const notes = [
    model,
    tokens && about(`${grouped(tokens.input)} in, ${grouped(tokens.output)} out`, tokens.estimated),
    tokens?.cached && `${tokens.cached} cached`,
    tokens?.cache_written && `${tokens.cache_written} written to the cache`,
    duration(seconds),
    cost && about(`$${cost.toFixed(4)}`, isCostEstimated),
  ];
  const earlierSummary = `${count(earlier.length, "earlier message")} in the prompt`;
  return card(heading("Model", ...notes),
    earlier.length > 0 && folded(`${key} prompt`, earlierSummary, () => earlier.map(drawMessage)),
    prompt.length > 0 && drawMessage(prompt.at(-1)),
    reply && drawReply(reply),
    problem(error),
    folded(`${key} settings`, "Request settings", () => exact(settings)));
}

function drawOutcome({ error, result, outcome_unknown: isUnknown }, key) {
  const doubt = isUnknown && h("p.muted", "It may still have taken effect.");
  if (error) return [problem(error), doubt];
  const summary = ["Result ", h("span.muted", oneLine(result))];
  return [folded(`${key} result`, summary, () => exact(result)), doubt];
}

function eventsOfCall(call, visit) {
  return visit.events.filter((event) => event.call === call && event.type.startsWith("tool_"));
}

/** Draws one try at a tool call, with its own outcome. */
function toolCard(started, key, visit) {
  const events = eventsOfCall(started.call, visit);
  const tries = events.filter((event) => event.type === "tool_started");
  const next = events[events.indexOf(started) + 1];
  const finished = next?.type === "tool_finished" ? next : null;
  const notes = [];
  if (tries.length > 1) notes.push(`try ${tries.indexOf(started) + 1} of ${tries.length}`);
  if (finished) {
    if (finished.error) notes.push("failed");
    notes.push(duration(finished.seconds));
    if (finished.from_record) notes.push("answered from the record");
    if (finished.injected_by) notes.push(`answered by the probe ${finished.injected_by}`);
  } else if (!next && visit.isGoing) {
    notes.push("running");
  } else {
    notes.push("no result was recorded");
  }
  return card(heading(`Tool ${started.tool}`, ...notes),
    labelled("arguments", started.arguments),
    finished && drawOutcome(finished, key));
}

/** Draws an outcome with no try of its own: the call was refused, or a person said what had come of it. */
function untriedToolCard(finished, key, visit) {
  const events = eventsOfCall(finished.call, visit);
  const previous = events[events.indexOf(finished) - 1];
  if (previous?.type === "tool_started") return null;
  const note = previous ? "not run again" : "not run";
  return card(heading(`Tool ${finished.tool}`, note), drawOutcome(finished, key));
}

function innerCallNote({ model, run_id: runId }) {
  return h("p.muted", `A run that was started here asked ${model}.`, linkToRun(runId, "That run"));
}

function recallCard({ lines, tokens, left_out: leftOut, errors }) {
  const notes = [count(lines.length, "line"), count(tokens, "token"), leftOut && `${leftOut} did not fit`];
  return card(heading("Recalled", ...notes),
    h("ul", lines.map((line) => h("li", h("span.tag", line.provider), line.text))),
    Object.entries(errors).map(([name, error]) => problem(`${name}: ${error}`)));
}

function assessorCard({ assessor, learned, result, error }, key) {
  const drawItem = ({ kind, text, supersedes }) =>
    h("li", h("span.tag", kind), text, supersedes?.length > 0 && h("span.muted", " (a correction)"));
  const amount = learned.length ? count(learned.length, "thing") : "nothing";
  return card(heading(`Assessor ${assessor}`, `learned ${amount}`),
    h("ul", learned.map(drawItem)),
    result != null && folded(key, "Result", () => exact(result)),
    problem(error));
}

function compactionCard(event) {
  const tokens = `${grouped(event.original_tokens)} → ${count(event.compacted_tokens, "token")}`;
  const messages = `${event.kept} kept and ${event.moved} moved to memory.`;
  const values = `Of their exact values, ${event.in_context} are in context and ${event.by_recall} can be recalled.`;
  return card(heading("Compacted", event.strategy, tokens),
    h("p", `${messages} ${values}`),
    event.lost.length > 0 && problem(`Lost: ${event.lost.join(", ")}`),
    problem(event.error));
}

function probeCard({ probe, passed, value, error, arms, run_id: runId }) {
  const title = heading(`Probe ${probe}`, passed === false && "failed", passed && "passed");
  const shown = value ?? arms;
  return card([title, linkToRun(runId, "Its run")], shown != null && exact(shown), problem(error));
}

function questionCard({ pending, decision }) {
  return card(heading("Asked a person", decision ? decided(decision) : "not decided"),
    exact(pending.question),
    decision?.text && labelled("they said", decision.text),
    decision?.arguments && labelled("they changed it to", decision.arguments));
}

function retryCard({ attempt, error }) {
  return card(heading(`Try ${attempt} failed`, "so the node was tried again"), problem(error));
}

/** By an event's type, a function of the event, a key for what it folds, and its visit. */
export const CARDS = {
  model_called: modelCard,
  inner_call: innerCallNote,
  tool_started: toolCard,
  tool_finished: untriedToolCard,
  recalled: recallCard,
  assessed: assessorCard,
  compacted: compactionCard,
  probed: probeCard,
  asked: questionCard,
  item_finished: ({ result, error }) => (error ? problem(error) : labelled("result", result)),
  retried: retryCard,
  noted: ({ text }) => h("p.muted", text),
};
