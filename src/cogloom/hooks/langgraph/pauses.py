"""Puts a LangGraph interrupt to a person, and words their decision as the graph expects it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from cogloom.core.approvals import Decision, Pending
from cogloom.engine.journal import VisitJournal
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
        return journal.decision(Pending(id=call[:8], **asked), call)

    if not (isinstance(value, dict) and isinstance(value.get("action_requests"), list)):
        said = ask(kind="review", question=as_text(value), by="operator", arguments={"reply": None})
        if said.arguments is not None:
            return said.arguments["reply"]
        return said.text if said.choice == "answer" else said.choice == "approve"

    def on(action: dict[str, Any]) -> dict[str, Any]:  # As LangChain's HumanInTheLoopMiddleware asks and is told.
        name, arguments = action["name"], action["args"]
        question = f"Run {name}({shorten(as_text(arguments), 2000)})?"
        said = ask(kind="approval", question=question, tool=name, arguments=arguments)
        if said.choice != "approve":
            return {"type": "reject", **({"message": said.text} if said.text else {})}
        edited = said.arguments and {
            "type": "edit",
            "edited_action": {"name": name, "args": arguments | said.arguments},
        }
        return edited or {"type": "approve"}

    return {"decisions": together(partial(on, action) for action in value["action_requests"])}


def hold_before(nodes: Iterable[str], pause: int, journal: VisitJournal) -> None:
    """For `interrupt_before` and `interrupt_after`, which take no reply."""
    call, names = journal.name_call(pause), " and ".join(f'"{name}"' for name in nodes)
    said = journal.decision(Pending(id=call[:8], kind="approval", question=f"Go on to {names}?"), call)
    if said.choice != "approve":
        raise NodeError(f"A person did not let it go on to {names}. {said.text or ''}".strip())
