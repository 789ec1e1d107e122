"""`fit`: compacts a conversation with the `checked` strategy, and with no model.

It is `make_draft` and then `finish_draft`. The `compact` node and `compact()` call those two themselves, in
`nodes/compaction/apply_strategy.py`, because they await a model's summary between them.
"""

from collections.abc import Sequence

from cogloom.compaction.checked import make_draft
from cogloom.compaction.fill_notes import finish_draft
from cogloom.compaction.outcome import Fitted
from cogloom.core.messages import Message


def fit(
    messages: Sequence[Message],
    budget: int,
    *,
    target: int | None = None,
    pinned: Sequence[str] = (),
    may_cut_last: bool = True,
    followed_by: Sequence[Message] = (),
) -> Fitted:
    """Fits the messages to `budget` tokens, and returns the result, which can count its own losses.

    It aims for `target` tokens if that is given. The `pinned` texts stay word for word, and so does the user's last
    message unless `may_cut_last`. The `followed_by` messages are outside the budget: they end the result unchanged,
    and a value that they hold is not lost.

    Raises InputError if the system prompt, the pins and the last message cannot fit.
    """
    draft = make_draft(messages, budget, target=target, pinned=pinned, may_cut_last=may_cut_last)
    return Fitted([*finish_draft(draft), *followed_by], originals=messages)
