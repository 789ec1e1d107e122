// What was said and done in a run, with each action's verdict: see viewer/story/transcript.py.
import { h } from "dom";
import { cut, folded, pill } from "parts";
import { drawFirst, drawWritten, labelled } from "values";

function drawSaid(line, linkTo) {
  const where = line.scope && linkTo(line.scope, line.node);
  return h(".said", { class: `by-${line.role}` },
    h("h4", line.label, line.verdict && [" ", pill(line.verdict)], where && [" · ", where]),
    line.text && h("p", cut(line.text, 2000)));
}

function drawCall(line, key, linkTo) {
  const { tool, status, verdict, reason, decision, result, error } = line;
  const summary = [h("b", `${line.is_action ? "Action" : "Tool"} ${tool}`), " ", h("span.muted", line.summary)];
  const drawValues = () => line.values.map(([label, value]) => labelled(label, drawWritten(value, `${key} ${label}`)));
  const row = (label, ...contents) => [h("dt", label), h("dd", contents)];
  const tone = [line.is_action && "action", line.is_stopped && "stopped"];
  return h(".call", { class: tone },
    h(".top", folded(key, summary, drawValues), status && h("span.status", status), linkTo(line.scope, line.node)),
    h("dl",
      verdict && row("Verdict", pill(verdict), " ", cut(reason ?? "", 600), " ", linkTo(line.ruled_at, "Its visit")),
      decision && row("Decision", decision, line.decision_text && [": ", cut(line.decision_text, 600)]),
      result && row("Result", h("span.clamped", result)),
      error && row("Error", h("span.problem", cut(error, 600)))));
}

/** Draws a run's lines. `linkTo` takes a visit's scope and some words, and makes what leads to that visit. */
export function drawTranscript(runId, lines, linkTo) {
  function drawLine(line, at) {
    const drawn = line.kind === "call" ? drawCall(line, `${runId} line ${at}`, linkTo) : drawSaid(line, linkTo);
    drawn.classList.toggle("inner", Boolean(line.depth));
    return drawn;
  }
  return h(".transcript", drawFirst(`${runId} lines`, lines, drawLine));
}
