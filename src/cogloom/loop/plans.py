"""Checks a proposed plan, and joins it to the work that is already done."""

import re
from collections.abc import Callable, Collection
from graphlib import CycleError, TopologicalSorter

from cogloom.core.workspace import Step, Workspace
from cogloom.util.words import same_wording

_REFERENCE = re.compile(r"#(\w+(?:-\d+)*)")


def with_references(goal: str, ids: Collection[str], replace: Callable[[str], str]) -> str:
    """Returns a goal with each `#id` of those steps replaced."""
    return _REFERENCE.sub(lambda found: replace(found[1]) if found[1] in ids else found[0], goal)


def merge_plan(proposed: list[Step], work: Workspace, task: str) -> list[Step]:
    """Returns the finished steps, then the proposed ones that are new. Raises ValueError if the plan cannot run."""
    finished = [step for step in work.plan if step.id in work.done]
    ordered = _in_order(proposed, list(work.done), task)
    answers = {step.id: work.done[step.id].text for step in finished}
    known = {same_wording(step.goal): step.id for step in finished}
    known |= {same_wording(work.done[step.id].goal): step.id for step in finished}
    taken = {finding.step for finding in work.findings} | {item.step for item in work.transcript.items}
    names = {name: name for name in work.done}
    new: list[Step] = []
    for step in ordered:
        goal = with_references(step.goal, step.needs, lambda need: f"#{names[need]}")
        needs = list(dict.fromkeys(names[need] for need in step.needs))
        spelt_out = with_references(goal, answers.keys() & needs, answers.__getitem__)
        done = known.get(same_wording(goal)) or known.get(same_wording(spelt_out))
        # After a new step, such as an edit, the same words ask for new work, such as another run of the tests.
        if done and work.done.keys() >= set(needs):
            names[step.id] = done
            continue
        name = step.id
        number = 2
        while name in taken:
            name = f"{step.id}-{number}"
            number = number + 1
        names[step.id] = name
        taken.add(name)
        new.append(Step(id=name, goal=goal, needs=needs))
    return finished + new


def line_of(step: Step, work: Workspace) -> str:
    line = f"{step.id}. {step.goal}"
    if step.id in work.done:
        return f"{line}  (done)"
    if step.needs:
        return f"{line}  (after {', '.join(step.needs)})"
    return line


def require_runnable(steps: list[Step]) -> None:
    """Raises ValueError for a whole plan that could not run."""
    if not _in_order(steps, [], ""):
        raise ValueError("the plan has no step. To run nothing, reject it.")


def _in_order(steps: list[Step], finished: list[str], task: str) -> list[Step]:
    """Returns the steps, each after those that it needs, and otherwise as they were given."""
    by_id: dict[str, Step] = {}
    ids = {step.id for step in steps}.union(finished)
    literal = set(_REFERENCE.findall(task))  # "Fix bug #1" refers to no step.
    for step in steps:
        if step.id in by_id:
            raise ValueError(f'two steps have the id "{step.id}". Give each its own.')
        if not step.goal.strip():
            raise ValueError(f'step "{step.id}" has no goal.')
        if unknown := [need for need in step.needs if need not in ids]:
            raise ValueError(f'step "{step.id}" needs "{unknown[0]}", which is not the id of any step.')
        mentioned = [name for name in _REFERENCE.findall(step.goal) if name in ids - literal - {step.id}]
        by_id[step.id] = step.model_copy(update={"needs": list(dict.fromkeys(step.needs + mentioned))})
    # A replan may use a finished step's id again. If that step needs "itself", it means the finished one.
    waits_for = {
        name: [need for need in step.needs if need in by_id and not (need == name and name in finished)]
        for name, step in by_id.items()
    }
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        raise ValueError(f"the steps need each other in a cycle: {' -> '.join(error.args[1])}.") from None
    ordered: dict[str, Step] = {}
    while len(ordered) < len(by_id):
        name = next(n for n in by_id if n not in ordered and all(need in ordered for need in waits_for[n]))
        ordered[name] = by_id[name]
    return list(ordered.values())
