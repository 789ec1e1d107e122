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

const REFERENCE = /#([\p{L}\p{N}_]+(?:-\d+)*)/gu;

/**
 * Returns a step as it is once another is removed. It needs what that one needed, and has its goal for each reference.
 * `given` is the step as it was proposed. A "#1" in one that did not need step 1 is no reference, as in "Fix bug #1".
 */
function withoutStep(step, removed, given) {
  const mentions = (goal) => [...goal.matchAll(REFERENCE)].some(([, id]) => id === removed.id);
  const isPlainText = given && mentions(given.goal) && !given.needs.includes(removed.id);
  const spellOut = (reference, id) => (id === removed.id && !isPlainText ? `[${removed.goal}]` : reference);
  const needs = step.needs.flatMap((need) => (need === removed.id ? removed.needs : [need]));
  return { ...step, goal: step.goal.replace(REFERENCE, spellOut), needs: [...new Set(needs)] };
}

/** Makes an editor for a plan. Steps keep their ids, since a goal may refer to another step by its id. */
export function planEditor(draft, given) {
  let plan = structuredClone(draft.values.plan ?? given);
  const rows = new Map(); // By a step's id.
  const addButton = h("button.quiet", { onclick: add }, "Add a step");
  const element = h(".plan-editor", plan.map(makeRow), addButton);

  function keep(changed) {
    plan = changed;
    draft.set("plan", plan);
  }

  function edit(id, fields) {
    keep(plan.map((step) => (step.id === id ? { ...step, ...fields } : step)));
  }

  function remove(id) {
    const removed = plan.find((step) => step.id === id);
    const others = plan.filter((step) => step !== removed);
    keep(others.map((step) => withoutStep(step, removed, given.find((each) => each.id === step.id))));
    for (const step of plan) {
      const { goalField, needsField, note } = rows.get(step.id);
      const before = others.find((other) => other.id === step.id);
      if (before.goal !== step.goal) fill(note, `This used the result of step ${id}. Check its wording.`);
      goalField.value = step.goal;
      needsField.value = step.needs.join(", ");
    }
    const { row } = rows.get(id);
    (row.nextSibling.querySelector("textarea") ?? addButton).focus();
    row.remove();
  }

  function add() {
    const numbers = [...rows.keys(), ...given.map((step) => step.id)].map((id) => Number(id) || 0);
    const step = { id: String(Math.max(0, ...numbers) + 1), goal: "", needs: [] };
    keep([...plan, step]);
    addButton.before(makeRow(step));
    rows.get(step.id).goalField.focus();
  }

  function makeRow({ id, goal, needs }) {
    const editGoal = ({ target }) => edit(id, { goal: target.value });
    const editNeeds = ({ target }) => edit(id, { needs: target.value.split(/[\s,]+/).filter(Boolean) });
    const goalField = h("textarea", { rows: 1, "aria-label": `Step ${id}`, oninput: editGoal }, goal);
    const needsField = h("input", {
      "aria-label": `Steps that ${id} needs`,
      placeholder: "after",
      title: "The steps that must come first",
      value: needs.join(", "),
      oninput: editNeeds,
    });
    const removeButton = h("button.quiet", { "aria-label": `Remove step ${id}`, onclick: () => remove(id) }, "✕");
    const note = h("p.muted", { role: "status" });
    const row = h(".step", h("span.muted", id), goalField, needsField, removeButton, note);
    rows.set(id, { row, goalField, needsField, note });
    return row;
  }

  return { element, value: () => plan };
}
