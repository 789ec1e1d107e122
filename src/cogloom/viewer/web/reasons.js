// Why a run went the way that it did: a verdict with its rules, and the plan as it then stood.
import { h } from "dom";
import { figure, folded, pill, section, signed } from "parts";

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
  forced: "A probe chose this route.",
  forked: "A person chose this route when they forked the run.",
};

export function verdictOf({ verdict }) {
  if (!verdict) return null;
  const isChanged = verdict.proposed !== verdict.recommendation;
  const proposed = verdict.proposed ? pill(verdict.proposed.toLowerCase()) : h("span.muted", "nothing readable");
  const wished = verdict.proposed_delta != null && Math.abs(verdict.proposed_delta - verdict.confidence_delta) > 1e-6;
  return h("section.verdict", { class: verdict.recommendation.toLowerCase() },
    h(".flow",
      h("", h("h3", "Proposed"), proposed),
      h("span.arrow", { "aria-hidden": "true" }, "→"),
      h("", h("h3", isChanged ? "Overridden to" : "Verdict"), pill(verdict.recommendation.toLowerCase())),
      h(".confidence", h("h3", "Confidence"), h("b", figure(verdict.confidence)), " ",
        h("span.muted", signed(verdict.confidence_delta), wished && ` (${signed(verdict.proposed_delta)} proposed)`))),
    verdict.rules.map((rule) => h("p.rule", h("code", rule), " ", Object.hasOwn(RULES, rule) && RULES[rule])),
    verdict.progress_assessment && h("blockquote", verdict.progress_assessment),
    verdict.verified && h("p.muted", "Code verified this proposal."),
    verdict.unsupported?.map((step) => h("p", h("b", "Unsupported: "), `step ${step}`)),
    verdict.missing?.map((text) => h("p", h("b", "Not done: "), text)),
    verdict.contradictions.map((text) => h("p", h("b", "Open contradiction: "), text)),
    verdict.feedback && h("p", h("b", "To the planner: "), verdict.feedback));
}

function steps(plan, earlier, findings) {
  const isSame = (one) => (other) => one.id === other.id && one.goal === other.goal;
  const item = (step, change) => {
    const finding = findings.findLast((each) => each.step === step.id);
    const problem = finding && (finding.quality ?? (finding.failed ? "the step failed" : null));
    const [state, mark] = !finding ? ["not run", "○"] : finding.failed ? ["failed", "✕"] : problem ? ["doubtful", "?"] : ["done", "✓"];
    return h("li", { class: [state.replace(" ", "-"), change] },
      h("span.state", { title: state, role: "img", "aria-label": state }, mark),
      h("", h("span.goal", `${step.id}. ${step.goal}`), change && h("span.tag", change),
        finding && !finding.failed && h("p.found", finding.text.slice(0, 400), " ", h("span.muted", finding.sources.join(", "))),
        problem && h("p.problem", problem)));
  };
  return h("ul.plan",
    (earlier ?? []).filter((step) => !plan.some(isSame(step))).map((step) => item(step, "dropped")),
    plan.map((step) => item(step, earlier && !earlier.some(isSame(step)) ? "new" : null)));
}

export function planAt(story, visit) {
  const plans = story.plans.filter((each) => each.pass === visit.pass);
  const at = plans.findLastIndex((each) => each.at <= visit.at);
  if (at < 0) return null;
  const findings = story.findingsUpTo(visit);
  const version = (index) => steps(plans[index].update.plan, plans[index - 1]?.update.plan, findings);
  const earlier = plans.slice(0, at).map((each, index) => folded(`Plan ${index + 1}, from visit ${each.scope}`, () => version(index)));
  return section(plans.length > 1 ? `Plan ${at + 1} of ${plans.length}` : "Plan", version(at), earlier.slice(-10).reverse());
}
