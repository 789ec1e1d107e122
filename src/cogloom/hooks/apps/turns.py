"""One run of an app that is a whole graph. The thread keeps what the app's own checkpointer would have kept."""

from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.core.messages import Message
from cogloom.core.state import Update
from cogloom.engine.context import RunContext
from cogloom.engine.frame import Visit
from cogloom.hooks.apps.run import ForeignRun
from cogloom.hooks.apps.storing import restored, stand_ins_for, stored_form
from cogloom.spec.app_graph import update_for
from cogloom.spec.foreign import output_of


async def take_turn(
    visit: Visit, ctx: RunContext, given: dict[str, Any], conversation: Sequence[Message], kept_key: str
) -> Update:
    """Runs the app on `given` and on the messages that it has not seen, and returns the update of its node.

    The state key `kept_key` has the app's values from the thread's last turn, and how many messages there were then.
    A run that waits while a later turn changes those values fails at its end. Resuming it again overwrites them.
    """
    foreign = visit.node.foreign
    assert foreign
    session = visit.frame.session
    stand_ins = stand_ins_for(session.tool_context)
    remembers = bool(foreign.graph.checkpointer) and session.start.thread is not None
    # It is read from the run's start, so that a resumed run goes on from the same values whatever other runs have done.
    kept = session.start.values.get(kept_key) if not session.start.earlier else None

    values = {}
    unseen = list(conversation)
    if kept:
        values = {name: restored(stored, stand_ins)[0] for name, stored in kept["values"].items()}
        unseen = _drop_own_reply(conversation[kept["seen"] :])
    if "messages" in foreign.inputs:
        given = given | {"messages": unseen}

    run = ForeignRun(visit, ctx, earlier=values, streams_answer=session.options.host.streams)
    update = update_for(output_of(await run.run_to_end(given)))
    if not remembers:
        return update
    storable, lost = _store_each(await run.read_lasting_values(), stand_ins)
    update[kept_key] = {"values": storable, "seen": len(conversation)}
    if lost:
        update["unresolved"] = [f"The thread does not keep the app's {', '.join(lost)}, which cannot be stored."]
    return update


def _drop_own_reply(messages: Sequence[Message]) -> list[Message]:
    """Returns the messages from the user's next one on. Those before it are the app's, from its last turn."""
    for position, message in enumerate(messages):
        if message["role"] not in ("assistant", "tool"):
            return list(messages[position:])
    return []


def _store_each(values: Mapping[str, Any], stand_ins: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Returns the stored form of each value that has one, and the names of the others."""
    forms = {name: stored_form([value], stand_ins) for name, value in values.items()}
    lost = [name for name, form in forms.items() if form is None]
    return {name: form for name, form in forms.items() if form is not None}, lost
