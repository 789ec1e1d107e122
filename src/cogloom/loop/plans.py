"""Checks a proposed plan, and joins it to the work that is already done."""

import re
from collections.abc import Callable, Collection
from graphlib import CycleError, TopologicalSorter

from cogloom.core.workspace import Finding, Step, Workspace
from cogloom.util.words import same_wording

_REFERENCE = re.compile(r"#(\w+(?:-\d+)*)")


def with_references(goal: str, ids: Collection[str], replace: Callable[[str], str]) -> str:
    """Returns a goal in which each reference `#id` to one of `ids` has become `replace(id)`."""
    return _REFERENCE.sub(lambda found: replace(found[1]) if found[1] in ids else found[0], goal)


def merge_plan(proposed: list[Step], work: Workspace, task: str) -> list[Step]:
    """Returns the finished steps, then the proposed ones that are new. Raises ValueError if the plan cannot run.

    A proposed step that repeats a finished one is dropped, and one whose id was used before gets another. References
    to either follow the change.
    """
    finished = [step for step in work.plan if step.id in work.done]
    used_ids = {finding.step for finding in work.findings} | {item.step for item in work.transcript.items}
    final_ids = {id: id for id in work.done}  # By the id that the planner used.
    new: list[Step] = []
    for step in _in_order(proposed, list(work.done), task):
        goal = with_references(step.goal, step.needs, lambda need: f"#{final_ids[need]}")
        needs = list(dict.fromkeys(final_ids[need] for need in step.needs))
        repeated_id = _find_repeated_step(goal, needs, finished, work.done)
        if repeated_id:
            final_ids[step.id] = repeated_id
            continue
        new_id = _unused_id(step.id, used_ids)
        final_ids[step.id] = new_id
        used_ids.add(new_id)
        new.append(Step(id=new_id, goal=goal, needs=needs))
    return finished + new


def _find_repeated_step(goal: str, needs: list[str], finished: list[Step], done: dict[str, Finding]) -> str | None:
    """Returns the id of the finished step that a proposed goal only repeats, if there is one."""
    if any(need not in done for need in needs):
        return None  # After a new step, such as an edit, the same words ask for new work, such as another test run.
    # A step's goal may have references such as "#1". In its finding's goal, the answers have taken their place.
    ids_by_goal = {same_wording(step.goal): step.id for step in finished}
    ids_by_goal |= {same_wording(done[step.id].goal): step.id for step in finished}
    answers = {step.id: done[step.id].text for step in finished if step.id in needs}
    with_answers = with_references(goal, answers, answers.__getitem__)
    return ids_by_goal.get(same_wording(goal)) or ids_by_goal.get(same_wording(with_answers))


def _unused_id(wanted: str, used: Collection[str]) -> str:
    """Returns `wanted` if it is free, and otherwise the first that is of "wanted-2", "wanted-3" and so on."""
    candidate = wanted
    number = 2
    while candidate in used:
        candidate = f"{wanted}-{number}"
        number += 1
    return candidate


def line_of(step: Step, work: Workspace) -> str:
    """Returns a step as one line of a plan, for a person or a model to read."""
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


def require_no_lost_reference(edited: list[Step], original: list[Step]) -> None:
    """Raises ValueError if a step of an edited plan still refers to a step that the edit removed."""
    removed = {step.id for step in original} - {step.id for step in edited}
    # A "#1" in a step that did not need step 1 was never a reference, as in "Fix bug #1".
    plain = {(step.id, id) for step in original for id in _REFERENCE.findall(step.goal) if id not in step.needs}
    for step in edited:
        for id in _REFERENCE.findall(step.goal):
            if id in removed and (step.id, id) not in plain:
                raise ValueError(f'step "{step.id}" refers to #{id}, which was removed. Say in words what it means.')


def _in_order(steps: list[Step], finished: list[str], task: str) -> list[Step]:
    """Returns the steps, each after those that it needs, and otherwise as they were given.

    `finished` has the ids of earlier steps that they may need. Raises ValueError if the steps cannot be run.
    """
    by_id = _check_steps(steps, finished, task)
    waits_for = {}
    for id, step in by_id.items():
        needs = [need for need in step.needs if need in by_id]
        if id in finished:  # A replan has used a finished step's id again. To need "itself" is to need that one.
            needs = [need for need in needs if need != id]
        waits_for[id] = needs
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        raise ValueError(f"the steps need each other in a cycle: {' -> '.join(error.args[1])}.") from None
    ordered: dict[str, Step] = {}
    while len(ordered) < len(by_id):
        unplaced = (id for id in by_id if id not in ordered)
        first_ready = next(id for id in unplaced if all(need in ordered for need in waits_for[id]))
        ordered[first_ready] = by_id[first_ready]
    return list(ordered.values())


def _check_steps(steps: list[Step], finished: list[str], task: str) -> dict[str, Step]:
    """Returns the steps by id, each also needing those that its goal refers to. Raises ValueError for a bad one."""
    by_id: dict[str, Step] = {}
    known_ids = {step.id for step in steps}.union(finished)
    referable = known_ids - set(_REFERENCE.findall(task))  # "Fix bug #1" in the task refers to no step.
    for step in steps:
        if step.id in by_id:
            raise ValueError(f'two steps have the id "{step.id}". Give each its own.')
        if not step.goal.strip():
            raise ValueError(f'step "{step.id}" has no goal.')
        for need in step.needs:
            if need not in known_ids:
                raise ValueError(f'step "{step.id}" needs "{need}", which is not the id of any step.')
        mentioned = [id for id in _REFERENCE.findall(step.goal) if id in referable and id != step.id]
        by_id[step.id] = step.model_copy(update={"needs": list(dict.fromkeys(step.needs + mentioned))})
    return by_id
