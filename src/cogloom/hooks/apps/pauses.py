"""Puts a LangGraph interrupt to a person, and words their decision as the graph expects it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from langgraph.types import Interrupt

from cogloom.core.approvals import Choice, Decision, Pending, find_misfit, reply_of
from cogloom.engine.journal import VisitJournal
from cogloom.hooks.approval import already_waits
from cogloom.util.errors import NodeError, Waiting
from cogloom.util.values import as_text, shorten, to_json

T = TypeVar("T")
# The decisions of HumanInTheLoopMiddleware, and our word for each.
_CHOICES: dict[str, Choice] = {"approve": "approve", "reject": "reject", "edit": "edit", "respond": "answer"}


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


@dataclass(frozen=True)
class Asker:
    """Puts the questions of one interrupt to a person."""

    journal: VisitJournal
    interrupt_id: str
    pause: int  # Counts the graph's pauses, since an interrupt that is raised again has the same id.
    refusal: str | None = None  # Why the app did not take the last reply.

    def ask(self, choices: list[Choice] | None, schema: dict[str, Any] | None, **shown: Any) -> Decision:
        """Returns the person's decision, or raises Waiting. The question's id depends only on what is `shown`."""
        journal = self.journal
        call = journal.name_call(self.pause, self.interrupt_id, shown)
        if self.refusal:
            shown["question"] = f"The app refused the last reply: {self.refusal}.\n{shown['question']}"
        decision = journal.decision(Pending(id=call[:8], choices=choices, reply_schema=schema, **shown), call)
        journal.past.claim(journal.scope, shown.get("tool", ""), call)  # The app makes the call, under another id.
        return decision


def reply_to(interrupt: Interrupt, asker: Asker) -> Any:
    """Returns the value that resumes an interrupt, or raises Waiting until a person has decided."""
    value = to_json(interrupt.value, str)
    schema = to_json(interrupt.response_schema, str)
    match value:
        case {"action_requests": actions, "review_configs": configs}:  # HumanInTheLoopMiddleware, when batched.
            rules = [_Rules(config["allowed_decisions"]) for config in configs]
            asks = (partial(_ask_for_approval, *pair, asker) for pair in zip(actions, rules, strict=True))
            return {"decisions": ask_all(asks)}
        case {"type": "tool_approval", "name": str(), "args": dict()} if per_call_rules := _read_rules(schema):
            return _ask_for_approval(value, per_call_rules, asker)
    return _ask_for_review(value, schema, asker)


def _ask_for_review(value: Any, schema: dict[str, Any] | None, asker: Asker) -> Any:
    """Shows a person any interrupt's value, and returns their reply."""
    choices: list[Choice] | None = None
    if schema:
        choices = ["answer", "edit"]
        if not find_misfit(True, schema):
            choices.append("approve")
        if not find_misfit(False, schema):
            choices.append("reject")
    question = as_text(value)
    decision = asker.ask(choices, schema, kind="review", question=question, by="operator", arguments={"reply": None})
    return reply_of(decision, schema)


@dataclass(frozen=True)
class _Rules:
    """What HumanInTheLoopMiddleware lets a person decide about one call."""

    allowed: list[str]  # In its own words.
    arguments_schema: dict[str, Any] | None = None


def _read_rules(schema: dict[str, Any] | None) -> _Rules | None:
    """Reads the schema of a per-call interrupt, which has one object for each decision. None if it is another's."""
    if not schema:
        return None
    definitions = schema.get("$defs", {})

    def properties_of(part: dict[str, Any]) -> Any:
        name = part.get("$ref", "").rpartition("/")[2]
        return definitions.get(name, part).get("properties", {})

    decisions = [properties_of(part) for part in schema.get("oneOf", [schema])]
    by_type = {decision.get("type", {}).get("const"): decision for decision in decisions}
    if not by_type.keys() <= _CHOICES.keys():
        return None
    if "edit" not in by_type:
        return _Rules(list(by_type))
    arguments = properties_of(by_type["edit"].get("edited_action", {})).get("args", {})
    return _Rules(list(by_type), {"$defs": definitions, **arguments})


def _ask_for_approval(action: dict[str, Any], rules: _Rules, asker: Asker) -> dict[str, Any]:
    """Puts one tool call to a person, and returns their decision as HumanInTheLoopMiddleware has it."""
    name = action["name"]
    arguments = action["args"]
    allowed = rules.allowed
    twin = _find_waiting_twin(name, arguments, asker.journal)
    if twin and "reject" in allowed:
        return {"type": "reject", "message": f'The tool "{name}" was not run: {already_waits(twin)}'}

    question = f"Run {name}({shorten(as_text(arguments), 2000)})?"
    description = action.get("description", "")
    if f"Tool: {name}" not in description:  # The middleware's own description only repeats the call.
        question = f"{description}\n".lstrip() + question
    choices = [ours for theirs, ours in _CHOICES.items() if theirs in allowed]
    ask = partial(asker.ask, choices, rules.arguments_schema, kind="approval", tool=name, arguments=arguments)
    while True:
        decision = ask(question=question)
        choice = "edit" if decision.arguments else decision.choice
        if choice in choices:
            break
        # Before format 3 a question did not list its choices, so any decision on it is recorded.
        question = f"The app does not let you {choice} this call. Choose from {', '.join(allowed)}.\n{question}"

    if choice == "edit":
        return {"type": choice, "edited_action": {"name": name, "args": arguments | decision.arguments}}
    if choice == "answer":
        return {"type": "respond", "message": decision.text}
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
