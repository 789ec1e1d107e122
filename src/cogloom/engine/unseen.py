"""Finds in a run's record the images and files that its models did not get to see."""

from collections.abc import Iterator, Sequence

from cogloom.core.attachments import Part, attachments_in, id_of_part, name_of
from cogloom.core.events import Event, ModelCalled, RunStarted, ToolFinished, ToolStarted
from cogloom.core.inline_files import read_part, separate_attachments


def describe_unseen(events: Sequence[Event]) -> list[str]:
    """Returns a warning for each attachment that reached no model, or that one of the models was not sent."""
    calls = [event for event in events if isinstance(event, ModelCalled) and not event.error]
    meant = {id_of_part(part): words for part, words in _meant_for_models(events)}
    seen = _find_seen(calls) if meant else set()
    unseen = {id: words for id, words in meant.items() if id not in seen}
    warnings = [f"No model saw {words}. Use one that takes it." for words in unseen.values()]
    for call in calls:
        for each in call.withheld:
            if each.sent_as == "remark" and each.id not in unseen:
                warnings.append(f"{call.model} could not see {meant.get(each.id, each.name)}.")
    return list(dict.fromkeys(warnings))


def _meant_for_models(events: Sequence[Event]) -> Iterator[tuple[Part, str]]:
    """Yields each attachment of the input, and of the results that a model was to be shown, with words for it."""
    start = events[0]
    assert isinstance(start, RunStarted)
    for message in [*start.earlier, *start.values.get("messages", [])][-1:]:  # They come just before the input.
        for given in attachments_in(message):
            part = read_part(given) or given
            yield part, f"{name_of(part)} that was attached"
    shown = {event.call for event in events if isinstance(event, ToolStarted) and event.shown}
    for event in events:
        if isinstance(event, ToolFinished) and event.call in shown:
            for part in separate_attachments(event.result).attachments:
                yield part, f'{name_of(part)} that the tool "{event.tool}" returned'


def _find_seen(calls: Sequence[ModelCalled]) -> set[str]:
    """Returns the ids of the attachments that some model got, as they are or as their text."""
    seen = set()
    for call in calls:
        sent = [part for message in call.request["messages"] for part in attachments_in(message)]
        # A replayed call's request is as it was asked, and still has what was withheld.
        seen |= {id_of_part(read_part(part) or part) for part in sent} - {each.id for each in call.withheld}
        seen |= {each.id for each in call.withheld if each.sent_as == "text"}
    return seen
