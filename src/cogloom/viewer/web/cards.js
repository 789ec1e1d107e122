// Draws the cards of a visit, which Python has worded: see viewer/story/cards.py.
import { h, link } from "dom";
import { has } from "api";
import { copyButton } from "controls";
import { asText, count, cut, dotted, folded } from "parts";
import { drawValue, drawWritten, labelled } from "values";

export const heading = (name, notes) => [h("b", name), " ", h("span.muted", notes)];
export const problem = (text) => text && h("p.problem", cut(text, 1200));

const callsOf = (message) => (message.tool_calls ?? []).map((call) => call.function ?? call);

function drawMessage(message, key) {
  const calls = callsOf(message);
  const hasContent = Boolean(message.content) || !calls.length;
  return [
    hasContent && labelled(message.role, drawValue(message.content ?? "", key)),
    calls.map((call, at) => labelled(`${message.role} calls ${call.name}`, drawWritten(call.arguments, `${key} ${at}`))),
  ];
}

/** Writes a prompt as text to paste elsewhere, with each message under its role. */
function writePrompt(messages) {
  function writeMessage(message) {
    const parts = [message.content ?? []].flat().map((part) => part.text ?? asText(part));
    const calls = callsOf(message).map((call) => `${call.name}(${asText(call.arguments)})`);
    return [`[${message.role}]`, ...parts.filter(Boolean), ...calls].join("\n");
  }
  return messages.map(writeMessage).join("\n\n");
}

function drawPrompt(prompt, key) {
  const earlier = prompt.slice(0, -1);
  const summary = `${count(earlier.length, "earlier message")} in the prompt`;
  const drawEarlier = () => earlier.map((message, at) => drawMessage(message, `${key} message ${at}`));
  return [
    earlier.length > 0 && folded(`${key} prompt`, summary, drawEarlier),
    drawMessage(prompt.at(-1), `${key} last message`),
  ];
}

function drawSettings(request, key) {
  const { messages, ...settings } = request;
  const copy = () => copyButton("Copy the whole request as JSON", () => asText(request));
  return folded(`${key} settings`, "Request settings", () => [drawValue(settings, `${key} setting`), copy()]);
}

function drawLink([text, runId]) {
  return has(`runs/${runId}`) && [" ", link(["run", runId], text)];
}

/** Draws a card. `key` keeps its folds as they were left. */
export function drawCard(card, key, isBlamed) {
  const { title, notes, request, text, lines, values = [], problems = [], aside } = card;
  const prompt = Array.isArray(request?.messages) ? request.messages : [];
  const drawFold = ([label, summary, value]) =>
    folded(`${key} ${label}`, [label, " ", h("span.muted", summary)], () => drawWritten(value, `${key} ${label} in`));
  const runLink = card.link && drawLink(card.link);
  const body = [
    prompt.length > 0 && drawPrompt(prompt, key),
    text && h("p.question", cut(text, 1200), !title && runLink),
    lines && h("ul", lines.map(([tag, line]) => h("li", h("span.tag", tag), line))),
    values.map(([label, value], at) => labelled(label, drawWritten(value, `${key} value ${at}`))),
    card.folded?.map(drawFold),
    problems.map(problem),
    aside && h("p.muted", aside),
    request && drawSettings(request, key),
  ];
  const where = card.within && `in ${card.within}`;
  if (!title) return h("", body);
  return h(".card", { class: isBlamed && "blamed" },
    h(".top",
      h("p", isBlamed && h("span.tag", "the cause"), heading(title, dotted(where, notes)), runLink),
      prompt.length > 0 && copyButton("Copy prompt", () => writePrompt(prompt))),
    body);
}
