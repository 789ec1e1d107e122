// A plan as it stood at a visit, and a plan that a person may change.
import { fill, h } from "dom";
import { cut, folded, section } from "parts";

const MARKS = { "not run": "○", failed: "✕", doubtful: "?", done: "✓" };

function stateOf(finding) {
  if (!finding) return "not run";
  if (finding.failed) return "failed";
  return finding.quality ? "doubtful" : "done";
}

/** Draws a step with its latest finding. `change` is "new", "dropped" or null. */
function drawStep(step, change, findings) {
  const finding = findings.findLast(({ step: id }) => id === step.id);
  const state = stateOf(finding);
  let problem = finding?.quality;
  if (finding?.failed) problem ??= "the step failed";
  let found = null;
  if (finding && !finding.failed) {
    found = h("p.found", cut(finding.text, 400), " ", h("span.muted", finding.sources.join(", ")));
  }
  return h("li", { class: [state.replace(" ", "-"), change] },
    h("span.state", { title: state, role: "img", "aria-label": state }, MARKS[state]),
    h("",
      h("span.goal", `${step.id}. ${step.goal}`),
      change && h("span.tag", change),
      found,
      problem && h("p.problem", problem)));
}

/** Draws a plan, and marks how it differs from the one before it, if there was one. */
function drawPlan(plan, earlier, findings) {
  const lacks = (steps, step) => !steps.some(({ id, goal }) => id === step.id && goal === step.goal);
  const dropped = (earlier ?? []).filter((step) => lacks(plan, step));
  const changeTo = (step) => (earlier && lacks(earlier, step) ? "new" : null);
  return h("ul.plan",
    dropped.map((step) => drawStep(step, "dropped", findings)),
    plan.map((step) => drawStep(step, changeTo(step), findings)));
}

export function planSection(story, visit) {
  const planners = story.plans.filter((planner) => planner.pass === visit.pass);
  const at = planners.findLastIndex((planner) => planner.at <= visit.at);
  if (at < 0) return null;
  const findings = story.findingsUpTo(visit);
  const drawVersion = (index) => drawPlan(planners[index].update.plan, planners[index - 1]?.update.plan, findings);
  const earlier = planners.slice(0, at).map(({ scope }, index) =>
    folded(`${story.id} plan ${scope}`, `Plan ${index + 1}, from visit ${scope}`, () => drawVersion(index)));
  const title = planners.length > 1 ? `Plan ${at + 1} of ${planners.length}` : "Plan";
  return section(title, drawVersion(at), earlier.slice(-10).reverse());
}

/** Makes an editor for a plan. Steps keep their ids, since a goal may refer to another step by its id. */
export function planEditor(draft, given) {
  let plan = structuredClone(draft.values.plan ?? given);
  const element = h(".plan-editor");

  function keep(changed) {
    plan = changed;
    draft.set("plan", plan);
  }

  function edit(id, fields) {
    keep(plan.map((step) => (step.id === id ? { ...step, ...fields } : step)));
  }

  function remove(id) {
    const others = plan.filter((step) => step.id !== id);
    keep(others.map((step) => ({ ...step, needs: step.needs.filter((need) => need !== id) })));
    draw();
  }

  function add() {
    const numbers = [...given, ...plan].map((step) => Number(step.id) || 0);
    keep([...plan, { id: String(Math.max(0, ...numbers) + 1), goal: "", needs: [] }]);
    draw();
  }

  function drawRow({ id, goal, needs }) {
    const editGoal = ({ target }) => edit(id, { goal: target.value });
    const editNeeds = ({ target }) => edit(id, { needs: target.value.split(/[\s,]+/).filter(Boolean) });
    return h(".step",
      h("span.muted", id),
      h("textarea", { rows: 1, "aria-label": `Step ${id}`, oninput: editGoal }, goal),
      h("input", {
        "aria-label": `Steps that ${id} needs`,
        placeholder: "after",
        title: "The steps that must come first",
        value: needs.join(", "),
        oninput: editNeeds,
      }),
      h("button.quiet", { "aria-label": `Remove step ${id}`, onclick: () => remove(id) }, "✕"));
  }

  function draw() {
    fill(element, plan.map(drawRow), h("button.quiet", { onclick: add }, "Add a step"));
  }

  draw();
  return { element, value: () => plan };
}
