"""Decides how each image and file of a call reaches its model: as it is, as its text, or as a remark.

A refusal holds for those files in that run, and no further. An error does not reliably say whether the model or the
file is at fault, and one user's damaged file must not cost anybody else theirs.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from cogloom.core.attachments import (
    BINARY,
    TEXT_TYPES,
    TYPES_BY_SUFFIX,
    Part,
    attachments_in,
    content_of,
    filename_of,
    id_of_part,
    is_attachment,
    kind_of,
    label_parts,
    mention,
    name_of,
    quote_file,
    text_part,
)
from cogloom.core.events import Withheld
from cogloom.core.inline_files import may_hold_base64, read_part, separate_attachments
from cogloom.core.message_memo import MessageMemo
from cogloom.core.messages import Message, text_of
from cogloom.models.base import Abilities, Unsupported

ReadFile = Callable[[Part], str | None]  # Gives a file's text, or None if it cannot be read.
_USUAL_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf", "")
_BETTER_AS_TEXT = (*TEXT_TYPES, BINARY, TYPES_BY_SUFFIX[".docx"], TYPES_BY_SUFFIX[".xlsx"])  # Few providers take them.
_TAKES_NONE = re.compile(
    r"content must be a string|multi.?modal|\bvision|only supported by certain|support (for )?images? input"
    r"|(not|n't) support images|image(s|_url| input) (is|are) not supported",
    re.I,
)
_MOST_TRIED_ALONE = 4
_NOT_FROM_THE_USER = "[These belong to the messages above. The user did not send them.]"


class Delivery:
    """The attachments of one call to one model, and which of them the model does not get as they are."""

    def __init__(
        self, messages: Sequence[Message], read_file: ReadFile | None, refused: Iterable[str], memo: MessageMemo
    ) -> None:
        """Takes the call's messages, and the ids of what this model has refused earlier in the run."""
        self.messages = list(messages)
        self.parts: dict[str, Part] = {}
        if any(memo.map(_may_have_attachments, messages)):
            self.messages = list(map(_with_standard_parts, messages))
            self.parts = {id_of_part(part): part for message in self.messages for part in attachments_in(message)}
        self.withheld: list[Withheld] = []
        self._read_file = read_file
        self._texts: dict[str, str | None] = {}
        self._refused = set(refused) if self.parts else set()
        self._on_trial: set[str] = set()  # Left out of the last request, to see whether they are what was refused.
        self._trials: Iterator[set[str]] | None = None

    def prepare_messages(self, abilities: Abilities) -> list[Message]:
        """Returns the messages to send, and sets `withheld`. It may read files, so it blocks."""
        replacements = {}
        withheld = []
        for id, part in self.parts.items():
            is_taken = getattr(abilities, kind_of(part)) and id not in self._refused | self._on_trial
            if is_taken and not content_of(part)[0].startswith(_BETTER_AS_TEXT):
                continue
            text = self._read(id)
            if text:
                replacements[id] = quote_file(filename_of(part), text)
            elif not is_taken:
                replacements[id] = text_part(f"[Here is {name_of(part)}, which you cannot see.]\n")
            else:
                continue
            withheld.append(Withheld(id=id, name=name_of(part), sent_as="text" if text else "remark"))
        self.withheld = withheld
        return [_replace_parts(message, replacements) for message in self.messages]

    def withhold_suspects(self, refusal: Unsupported) -> bool:
        """Chooses what the next request leaves out after a refusal. Returns False if nothing is left to try."""
        if self._trials is None:
            gone = {each.id for each in self.withheld}
            sent = {id: part for id, part in self.parts.items() if id not in gone}
            self._trials = iter(_list_trials(sent, refusal))
        self._on_trial = next(self._trials, set())
        return bool(self._on_trial)

    def _read(self, id: str) -> str | None:
        if id not in self._texts:
            self._texts[id] = self._read_file(self.parts[id]) if self._read_file else None
        return self._texts[id]


def _list_trials(sent: dict[str, Part], refusal: Unsupported) -> list[set[str]]:
    """Returns the sets of attachments to leave out in turn, so that as few as possible are lost."""
    types = {id: content_of(part)[0] for id, part in sent.items()}
    named = [id for id, part in sent.items() if kind_of(part) == refusal.feature]
    candidates = []
    if not _TAKES_NONE.search(str(refusal)):
        candidates.append({id for id in sent if types[id] not in _USUAL_TYPES})
        candidates += [{id} for id in reversed(named)][:_MOST_TRIED_ALONE]
        candidates += [{id for id in named if types[id] == each} for each in _USUAL_TYPES]
    # An error that speaks of images may only be listing what the model does take.
    candidates += [set(named), sent.keys() - named, set(sent)]
    return [trial for at, trial in enumerate(candidates) if trial and trial not in candidates[:at]]


def _may_have_attachments(message: Message) -> bool:
    content = message.get("content")
    return may_hold_base64(content) if isinstance(content, str) else isinstance(content, list)


def _with_standard_parts(message: Message) -> Message:
    """Returns a message whose attachments are parts in OpenAI's format, with those that were base64 in its text."""
    content = message.get("content")
    if isinstance(content, str) and may_hold_base64(content):
        content = [text_part(content)]
    if not isinstance(content, list):
        return message
    parts = []
    for part in content:
        if isinstance(part, dict) and isinstance(part.get("text"), str) and may_hold_base64(part["text"]):
            text, found = separate_attachments(part["text"])
            parts += [*label_parts(found), part | {"text": text}]
        elif isinstance(part, dict):
            parts.append(read_part(part) or part)
        else:
            parts.append(part)
    return message | {"content": parts}


def _replace_parts(message: Message, replacements: dict[str, Part]) -> Message:
    if not replacements or not attachments_in(message):
        return message
    parts = [replacements.get(id_of_part(part), part) if is_attachment(part) else part for part in message["content"]]
    return message | {"content": parts}


def move_to_user_messages(messages: Sequence[Message]) -> list[Message]:
    """Moves each attachment that is not in a user's message to a new one, which follows any results of that round.

    That is the one place where every API takes an image. Chat Completions and Ollama take none in a tool's message.
    """
    moved: list[Message] = []
    waiting: list[Part] = []
    for at, message in enumerate(messages):
        attachments = attachments_in(message) if message["role"] != "user" else []
        if attachments:
            text = text_of(message["content"])
            unmentioned = [mention(part) for part in attachments if mention(part) not in text]
            message = message | {"content": "\n".join([text, *unmentioned]).strip()}
            waiting += attachments
        moved.append(message)
        result_follows = at + 1 < len(messages) and messages[at + 1]["role"] == "tool"
        if waiting and not result_follows:
            moved.append({"role": "user", "content": [text_part(_NOT_FROM_THE_USER), *label_parts(waiting)]})
            waiting = []
    return moved
