"""Puts a LangGraph interrupt to a person, and words their decision as the graph expects it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from cogloom.core.approvals import Decision, Pending
from cogloom.engine.journal import VisitJournal
from cogloom.hooks.approval import already_waits
from cogloom.util.errors import NodeError, Waiting
from cogloom.util.values import as_text, shorten, to_json

T = TypeVar("T")


def ask_all(asks: Iterable[Callable[[], T]]) -> list[T]:
    """Puts every question, and returns the decisions. Raises Waiting only once each has been put."""
    decisions = []
    is_waiting = False
    for ask in list(asks):
        try:
            decisions.append(ask())
        except Waiting:
            is_waiting = True
    if is_waiting:
        raise Waiting
    return decisions


def reply_to(interrupt: Any, pause: int, journal: VisitJournal) -> Any:
    """Returns the value that resumes an interrupt, or raises Waiting until a person has decided.

    `pause` counts the graph's pauses, since a node that asks twice gives both interrupts one id.
    """
    value = to_json(interrupt.value, str)

    def ask(**pending: Any) -> Decision:
        call = journal.name_call(pause, interrupt.id, pending)
        decision = journal.decision(Pending(id=call[:8], **pending), call)
        journal.past.claim(journal.scope, pending.get("tool", ""), call)  # The app makes the call, under another id.
        return decision

    is_from_middleware = isinstance(value, dict) and value.keys() >= {"action_requests", "review_configs"}
    if not is_from_middleware:
        return _ask_for_review(value, ask)
    actions = zip(value["action_requests"], value["review_configs"], strict=True)
    decisions = ask_all(partial(_ask_for_approval, action, rules, ask, journal) for action, rules in actions)
    return {"decisions": decisions}


def _ask_for_review(value: Any, ask: Callable[..., Decision]) -> Any:
    """Shows a person any interrupt's value. The reply is their edit, their text, or else whether they approve."""
    decision = ask(kind="review", question=as_text(value), by="operator", arguments={"reply": None})
    if decision.arguments is not None:
        return decision.arguments["reply"]
    if decision.choice == "answer":
        return decision.text
    return decision.choice == "approve"


def _ask_for_approval(
    action: dict[str, Any], rules: dict[str, Any], ask: Callable[..., Decision], journal: VisitJournal
) -> dict[str, Any]:
    """Puts one tool call to a person, and returns their decision as HumanInTheLoopMiddleware has it."""
    name = action["name"]
    arguments = action["args"]
    allowed = rules["allowed_decisions"]
    twin = _find_waiting_twin(name, arguments, journal)
    if twin and "reject" in allowed:
        return {"type": "reject", "message": f'The tool "{name}" was not run: {already_waits(twin)}'}

    question = f"Run {name}({shorten(as_text(arguments), 2000)})?"
    description = action.get("description", "")
    if f"Tool: {name}" not in description:  # The middleware's own description only repeats the call.
        question = f"{description}\n".lstrip() + question
    while True:
        decision = ask(kind="approval", question=question, tool=name, arguments=arguments)
        choice = "edit" if decision.arguments else decision.choice
        if choice in allowed:
            break
        question = f"The app does not let you {choice} this call. Choose from {', '.join(allowed)}.\n{question}"

    if choice == "edit":
        return {"type": choice, "edited_action": {"name": name, "args": arguments | decision.arguments}}
    if decision.text:
        return {"type": choice, "message": decision.text}
    return {"type": choice}


def _find_waiting_twin(tool: str, arguments: Any, journal: VisitJournal) -> Pending | None:
    """Returns the same call, if it was already waiting for a person when this run began."""
    for pending in journal.visit.frame.session.start.waiting:
        if pending.tool == tool and pending.arguments == journal.secrets.scrub(arguments):
            return pending
    return None


def is_held(graph: Any, node: str, previous_nodes: Iterable[str]) -> bool:
    """Tells whether `interrupt_before` or `interrupt_after` stops a graph on its way to a node."""
    held_before = graph.interrupt_before_nodes
    held_after = graph.interrupt_after_nodes
    if held_before == "*" or node in held_before:
        return True
    return any(held_after == "*" or name in held_after for name in previous_nodes)


def hold_before(path: str, task: str, journal: VisitJournal) -> None:
    """Asks a person whether the graph may go on to a node. Raises NodeError if they refuse."""
    call = journal.name_call(task)
    decision = journal.decision(Pending(id=call[:8], kind="approval", question=f'Go on to "{path}"?'), call)
    if decision.choice != "approve":
        raise NodeError(f'A person did not let it go on to "{path}". {decision.text or ""}'.strip())
