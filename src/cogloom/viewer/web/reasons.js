// Why a run went the way that it did: a verdict with its rules.
import { h } from "dom";
import { pill } from "parts";

const RULES = {
  unreadable: "No valid proposal could be read, so a person is asked.",
  weak_evidence: "Every new finding has a problem, so confidence may not rise.",
  conflict: "Two findings give different answers to one question.",
  premature: "Confidence is too low to stop, or a contradiction is still open.",
  no_progress: "The last steps brought nothing new.",
  plan_exhausted: "No step is left to run. The run ends if it is confident, and otherwise plans again.",
  echo: "The step only gave the answer to an earlier question again.",
  unanswered: "A part of the task is not done.",
  dead_end: "The step failed in the same way before and after a replan.",
  replans_spent: "No replan is left, or the last one found no new step.",
  unrated: "Actions were made that this model cannot judge, so the run claims no confidence.",
  turn_ended: "A tool has ended the turn, so no model was asked.",
  nothing_to_judge: "The reply follows no action, so no model was asked.",
  plan_requested: "The executor asked for a plan.",
  repeated: "This call was stopped before, and nothing has changed. An operator is asked.",
  refused_thrice: "Three calls in a row were refused, so an operator is asked.",
  forced: "A probe chose this route.",
  forked: "A person chose this route when they forked the run.",
};

function drawProposal({ proposed, rules }) {
  if (proposed) return pill(proposed.toLowerCase());
  return h("span.muted", rules.includes("repeated") ? "not asked" : "nothing readable");
}

function drawConfidence({ confidence, change }) {
  return h(".confidence", h("h3", "Confidence"), h("b", confidence), " ", h("span.muted", change));
}

const point = (label, text) => h("p", h("b", `${label}: `), text);

export function verdictSection({ verdict, judged }) {
  if (!verdict) return null;
  const recommendation = verdict.recommendation.toLowerCase();
  const isOverridden = verdict.proposed !== verdict.recommendation;
  return h("section.verdict", { class: recommendation },
    h(".flow",
      h("", h("h3", "Proposed"), drawProposal(verdict)),
      h("span.arrow", { "aria-hidden": "true" }, "→"),
      h("", h("h3", isOverridden ? "Overridden to" : "Verdict"), pill(recommendation)),
      judged.confidence && drawConfidence(judged)),
    judged.calls?.map((call) => point("Before", h("code", call))),
    verdict.rules.map((rule) => h("p.rule", h("code", rule), " ", Object.hasOwn(RULES, rule) && RULES[rule])),
    verdict.progress_assessment && h("blockquote", verdict.progress_assessment),
    verdict.verified && h("p.muted", "Code verified this proposal."),
    verdict.unsupported?.map((step) => point("Unsupported", `step ${step}`)),
    verdict.wrong_actions?.map((text) => point("Wrong action", text)),
    verdict.missing?.map((text) => point("Not done", text)),
    verdict.contradictions.map((text) => point("Open contradiction", text)),
    verdict.feedback && point("To the planner", verdict.feedback));
}
