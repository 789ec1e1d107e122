"""The items of a node with `each`: which they are, what comes of one, and the update that all of them make."""

from collections.abc import Sequence
from typing import Any

from cogloom.core.events import ItemFinished
from cogloom.core.state import Update, Values
from cogloom.core.stored_thread import whole
from cogloom.engine.frame import Visit
from cogloom.spec.schema import Each
from cogloom.util.errors import NodeError
from cogloom.util.values import to_json

_MOST_ESCALATIONS = 5


def items_for(each: Each, values: Values) -> list[Any]:
    """Returns the list that `each` names. Raises NodeError if it is no list, or is too long."""
    items = whole(values.get(each.source))
    if not isinstance(items, list):
        raise NodeError(f'`each` needs a list, and "{each.source}" holds {type(items).__name__}.')
    if len(items) > each.max:
        raise NodeError(f'"{each.source}" has {len(items)} items and each.max is {each.max}. Raise it.')
    return items


def with_result(finished: ItemFinished, update: Update, visit: Visit, each: Each) -> ItemFinished:
    """Returns an item's event with what its node wrote. Raises NodeError if that does not fit `each.into`."""
    writes = visit.node.writes
    written = {key: value for key, value in update.items() if key not in ("escalation", "cogloom_transcript")}
    if "unresolved" not in writes:
        written.pop("unresolved", None)
    # A node that writes one key gives that key's value, and one that writes several gives a dict of them.
    result = written.get(writes[0]) if len(writes) == 1 else written
    try:
        result = to_json(visit.frame.program.keys[each.into].schema.parse_item(result))
    except ValueError as error:
        raise NodeError(f'The result does not fit "{each.into}": {error}.') from None
    return ItemFinished(
        index=finished.index,
        total=finished.total,
        result=result,
        escalation=update.get("escalation"),
        unresolved=update.get("unresolved", []),
    )


def gather_results(each: Each, items: Sequence[Any], done: Sequence[ItemFinished], unresolved: list[str]) -> Update:
    """Returns the visit's update. An item that failed has its error in the place of a result."""
    rows = []
    errors = []
    for item in done:
        if item.error is None:
            rows.append(item.result)
        else:
            rows.append({"error": item.error, "item": items[item.index]})
            errors.append(item.error)
    update: Update = {each.into: rows}
    escalations = [f"Item {item.index + 1}: {item.escalation}" for item in done if item.escalation]
    if escalations:
        update["escalation"] = " ".join(escalations[:_MOST_ESCALATIONS])
    newly_unresolved = [
        f"Item {item.index + 1}: {text}" for item in done for text in item.unresolved if text not in unresolved
    ]
    if errors:
        newly_unresolved.insert(
            0, f'{len(errors)} of {len(items)} items of "{each.source}" failed. The first: {errors[0]}'
        )
    if newly_unresolved:
        update["unresolved"] = [*unresolved, *newly_unresolved]
    return update
