"""Puts a LangGraph interrupt to a person, and words their decision as the graph expects it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from cogloom.core.approvals import Decision, Pending
from cogloom.engine.journal import VisitJournal
from cogloom.hooks.approval import already_waits
from cogloom.util.errors import NodeError, Waiting
from cogloom.util.values import as_text, shorten, to_json

T = TypeVar("T")


def together(asks: Iterable[Callable[[], T]]) -> list[T]:
    """Raises Waiting only once each has been asked."""
    asks, decided = list(asks), []
    for ask in asks:
        with suppress(Waiting):
            decided.append(ask())
    if len(decided) < len(asks):
        raise Waiting
    return decided


def reply_to(interrupt: Any, pause: int, journal: VisitJournal) -> Any:
    """`pause` counts the graph's pauses, since a node that asks twice gives both interrupts one id."""
    value = to_json(interrupt.value, str)

    def ask(**asked: Any) -> Decision:
        call = journal.name_call(pause, interrupt.id, asked)
        decision = journal.decision(Pending(id=call[:8], **asked), call)
        journal.past.claim(journal.scope, asked.get("tool", ""), call)  # The app makes the call, under another id.
        return decision

    if not (isinstance(value, dict) and value.keys() >= {"action_requests", "review_configs"}):
        said = ask(kind="review", question=as_text(value), by="operator", arguments={"reply": None})
        if said.arguments is not None:
            return said.arguments["reply"]
        return said.text if said.choice == "answer" else said.choice == "approve"

    waiting = journal.visit.frame.session.start.waiting

    def on(action: dict[str, Any], rules: dict[str, Any]) -> dict[str, Any]:  # As HumanInTheLoopMiddleware has it.
        name, arguments, allowed = action["name"], action["args"], rules["allowed_decisions"]
        twins = [each for each in waiting if (each.tool, each.arguments) == (name, journal.secrets.scrub(arguments))]
        if twins and "reject" in allowed:
            return {"type": "reject", "message": f'The tool "{name}" was not run: {already_waits(twins[0])}'}
        own = "" if f"Tool: {name}" in (described := action.get("description", "")) else f"{described}\n".lstrip()
        question = f"{own}Run {name}({shorten(as_text(arguments), 2000)})?"
        while True:
            said = ask(kind="approval", question=question, tool=name, arguments=arguments)
            if (choice := "edit" if said.arguments else said.choice) in allowed:
                break
            question = f"The app does not let you {choice} this call. Choose from {', '.join(allowed)}.\n{question}"
        if choice == "edit":
            return {"type": choice, "edited_action": {"name": name, "args": arguments | said.arguments}}
        return {"type": choice, **({"message": said.text} if said.text else {})}

    actions = zip(value["action_requests"], value["review_configs"], strict=True)
    return {"decisions": together(partial(on, *each) for each in actions)}


def is_held(graph: Any, node: str, after: Iterable[str]) -> bool:
    """Whether `interrupt_before` or `interrupt_after` stops the graph on its way from those nodes to this."""
    before, behind = graph.interrupt_before_nodes, graph.interrupt_after_nodes
    return before == "*" or node in before or any(behind == "*" or name in behind for name in after)


def hold_before(path: str, task: str, journal: VisitJournal) -> None:
    call = journal.name_call(task)
    said = journal.decision(Pending(id=call[:8], kind="approval", question=f'Go on to "{path}"?'), call)
    if said.choice != "approve":
        raise NodeError(f'A person did not let it go on to "{path}". {said.text or ""}'.strip())
