"""A card for each event of a visit, grouped by the visit's steps and items. `web/cards.js` draws them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.events import Event
from cogloom.core.replay import order_of
from cogloom.viewer import wording
from cogloom.viewer.blocks import count
from cogloom.viewer.story.texts import Texts
from cogloom.viewer.story.visits import Story, Visit
from cogloom.viewer.wording import dotted, summarise_value, without_blanks, without_flags

# What else has a scope of its own: a reply, a provider, an assessor, a check, and the inside of a tool's call.
_NO_PART = re.compile(r"t|[paf]\d+|c[0-9a-f]{4,}|@.*")


@dataclass
class Card:
    """What is shown of one event, in this order. One with no title has no frame."""

    title: str = ""
    notes: str = ""
    link: tuple[str, str] | None = None  # Its text, and a run's id.
    request: Any = None  # A model's, as it is stored.
    text: str | None = None
    lines: list[tuple[str, str]] = field(default_factory=list)  # Each a tag and a text.
    values: list[tuple[str, Any]] = field(default_factory=list)  # Each with its label.
    folded: list[tuple[str, str, Any]] = field(default_factory=list)  # Each with its label and its summary.
    problems: list[str | None] = field(default_factory=list)
    aside: str | None = None

    def as_json(self, texts: Texts) -> dict[str, Any]:
        problems = [without_flags(problem) for problem in self.problems if problem]
        fields = without_blanks(vars(self) | {"problems": problems, "request": None})
        for name in ("lines", "values", "folded"):
            if name in fields:
                fields[name] = list(map(list, fields[name]))
        return without_blanks(texts.pack(fields) | {"request": self.request})


def show_parts(visit: Visit, story: Story, texts: Texts, items: Any) -> list[dict[str, Any]]:
    """Returns a visit's cards by step or item, however their calls were interleaved. The visit's own come first."""
    prefix = f"{visit.scope}/"
    groups = defaultdict(list)
    for event in visit.events:
        part = event.scope.removeprefix(prefix).partition("/")[0] if event.scope.startswith(prefix) else ""
        groups["" if _NO_PART.fullmatch(part) else part].append(event)
    maker = _CardMaker(visit, story)
    parts = []
    for name in sorted(groups, key=order_of):
        events = groups[name]
        made = [(event, maker.make_card(event)) for event in events]
        cards = [card.as_json(texts) | _place_card(event, visit) for event, card in made if card]
        heading = texts.pack(_describe_part(name, events, story, items)) if name else {}
        parts.append(heading | {"cards": cards})
    return parts


def _place_card(event: Event, visit: Visit) -> dict[str, Any]:
    return without_blanks({"seq": event.seq, "within": visit.find_inner_node(event)})


def _describe_part(name: str, events: Sequence[Event], story: Story, items: Any) -> dict[str, Any]:
    ended = next((event for event in events if isinstance(event, kinds.ItemFinished)), None)
    step = next((event for event in events if isinstance(event, kinds.StepStarted)), None)
    has_failed = bool(ended and ended.error)
    has_failed |= any(isinstance(event, kinds.StepFinished) and event.finding.failed for event in events)
    part: dict[str, Any] = {
        "id": name,
        "has_failed": has_failed,
        "began": story.clocks[events[0].seq] - getattr(events[0], "seconds", 0),
        "ended": story.clocks[events[-1].seq],
    }
    if not re.fullmatch(r"i\d+", name):
        title = f"Branch {name}"
        if re.fullmatch(r"s\d+", name):
            title = f"Step {step.step if step else name[1:]}"
        return part | {"name": title, "title": title, "notes": step.goal if step else "", "starts_open": True}
    index = int(name[1:])
    notes = []
    if isinstance(items, list) and index < len(items):
        part["item"] = items[index]
        notes.append(summarise_value(items[index]))
    if ended and not has_failed:
        notes.append(f"→ {summarise_value(ended.result)}")
    title = f"Item {index + 1}"
    part |= {"name": title, "title": f"{title} of {ended.total}" if ended else title}
    return part | {"notes": dotted(*notes), "starts_open": has_failed or not ended}


class _CardMaker:
    def __init__(self, visit: Visit, story: Story) -> None:
        self._visit = visit
        self._story = story
        self._of_calls: dict[str, list[kinds.ToolStarted | kinds.ToolFinished]] = defaultdict(list)
        for event in visit.events:
            if isinstance(event, kinds.ToolStarted | kinds.ToolFinished):
                self._of_calls[event.call].append(event)

    def make_card(self, event: Event) -> Card | None:
        match event:
            case kinds.ModelCalled():
                return _model_card(event)
            case kinds.InnerCall():
                return Card(text=f"A run that was started here asked {event.model}.", link=("That run", event.run_id))
            case kinds.ToolStarted():
                return self._tool_card(event)
            case kinds.ToolFinished():
                return self._untried_tool_card(event)
            case kinds.Asked():
                return self._question_card(event)
            case kinds.Recalled():
                return _recall_card(event)
            case kinds.Assessed():
                return _assessor_card(event)
            case kinds.Compacted():
                return _compaction_card(event)
            case kinds.Probed():
                return _probe_card(event)
            case kinds.ItemFinished():
                return Card(problems=[event.error]) if event.error else Card(values=[("result", event.result)])
            case kinds.Retried():
                return Card(f"Try {event.attempt} failed", "so the node was tried again", problems=[event.error])
            case kinds.Noted():
                return Card(aside=event.text)
        return None

    def _tool_card(self, started: kinds.ToolStarted) -> Card:
        """Returns the card of one try at a tool call, with that try's own outcome."""
        events = self._of_calls[started.call]
        tries = [event.seq for event in events if isinstance(event, kinds.ToolStarted)]
        following = next((event for event in events if event.seq > started.seq), None)
        card = Card(f"Tool {started.tool}", values=[("arguments", started.arguments)])
        notes = []
        if len(tries) > 1:
            notes.append(f"try {tries.index(started.seq) + 1} of {len(tries)}")
        if isinstance(following, kinds.ToolFinished):
            notes += _describe_ending(following)
            _add_outcome(card, following)
        elif following is None and self._visit.is_going:
            notes.append("running")
        else:
            notes.append("no result was recorded")
        card.notes = dotted(*notes)
        return card

    def _untried_tool_card(self, finished: kinds.ToolFinished) -> Card | None:
        """Returns the card of an outcome with no try of its own, such as what a person said had come of a call."""
        earlier = [event for event in self._of_calls[finished.call] if event.seq < finished.seq]
        if earlier and isinstance(earlier[-1], kinds.ToolStarted):
            return None
        card = Card(f"Tool {finished.tool}", "not run again" if earlier else "not run")
        _add_outcome(card, finished)
        return card

    def _question_card(self, asked: kinds.Asked) -> Card:
        pending = asked.pending
        card = Card("Asked a person", "not decided", text=wording.describe_question(pending))
        decision = self._story.decisions.get(pending.id)
        if decision:
            card.notes = wording.describe_decision(decision)
            if decision.text:
                card.values.append(("they said", decision.text))
            if decision.arguments:
                card.values.append(("they changed it to", decision.arguments))
        return card


def _model_card(call: kinds.ModelCalled) -> Card:
    notes: list[str | None] = [call.model]
    tokens = call.tokens
    if tokens:
        counts = f"{tokens.input:,} in, {tokens.output:,} out"
        notes.append(f"about {counts}" if tokens.estimated else counts)
        if tokens.cached:
            notes.append(f"{tokens.cached:,} cached")
        if tokens.cache_written:
            notes.append(f"{tokens.cache_written:,} written to the cache")
    notes += [
        wording.describe_seconds(call.seconds),
        wording.describe_cost(call.cost, is_estimated=call.cost_estimated),
    ]
    card = Card("Model", dotted(*notes), request=call.request, problems=[call.error])
    reply = call.reply
    if reply:
        if reply.text or not reply.tool_calls or reply.finish != "stop":
            card.values.append(("reply" if reply.finish == "stop" else f"reply ({reply.finish})", reply.text))
        card.values += [(f"calls {asked.name}", wording.arguments_of(asked)) for asked in reply.tool_calls]
    return card


def _describe_ending(finished: kinds.ToolFinished) -> list[str]:
    notes = ["failed"] if finished.error else []
    notes.append(wording.describe_seconds(finished.seconds))
    if finished.from_record:
        notes.append("answered from the record")
    if finished.injected_by:
        notes.append(f"answered by the probe {finished.injected_by}")
    return notes


def _add_outcome(card: Card, finished: kinds.ToolFinished) -> None:
    if finished.error:
        card.problems.append(finished.error)
    else:
        card.folded.append(("Result", summarise_value(finished.result), finished.result))
    if finished.outcome_unknown:
        card.aside = "It may still have taken effect."


def _recall_card(recalled: kinds.Recalled) -> Card:
    notes = [count(len(recalled.lines), "line"), count(recalled.tokens, "token")]
    if recalled.left_out:
        notes.append(f"{recalled.left_out} did not fit")
    lines = [(line["provider"], line["text"]) for line in recalled.lines]
    problems: list[str | None] = [f"{provider}: {error}" for provider, error in recalled.errors.items()]
    return Card("Recalled", dotted(*notes), lines=lines, problems=problems)


def _assessor_card(assessed: kinds.Assessed) -> Card:
    amount = count(len(assessed.learned), "thing") if assessed.learned else "nothing"
    card = Card(f"Assessor {assessed.assessor}", f"learned {amount}", problems=[assessed.error])
    for item in assessed.learned:
        card.lines.append((item["kind"], f"{item['text']} (a correction)" if item.get("supersedes") else item["text"]))
    if assessed.result is not None:
        card.folded.append(("Result", summarise_value(assessed.result), assessed.result))
    return card


def _compaction_card(compacted: kinds.Compacted) -> Card:
    text = (
        f"{compacted.kept} kept and {compacted.moved} moved to memory. Of their exact values, "
        f"{compacted.in_context} are in context and {compacted.by_recall} can be recalled."
    )
    lost = f"Lost: {', '.join(compacted.lost)}" if compacted.lost else None
    notes = dotted(compacted.strategy, describe_shrinking(compacted))
    return Card("Compacted", notes, text=text, problems=[lost, compacted.error])


def describe_shrinking(compacted: kinds.Compacted) -> str:
    return f"{compacted.original_tokens:,} → {count(compacted.compacted_tokens, 'token')}"


def _probe_card(probed: kinds.Probed) -> Card:
    outcome = {True: "passed", False: "failed", None: ""}[probed.passed]
    card = Card(f"Probe {probed.probe}", outcome, problems=[probed.error])
    if probed.run_id:
        card.link = ("Its run", probed.run_id)
    if probed.value is not None:
        card.values.append(("value", probed.value))
    elif probed.arms:
        card.values.append(("stands ready to", probed.arms))
    return card
