"""A run's place in memory: what was said in it, and how far each assessor has read its thread."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from cogloom.core.assessor import Learned
from cogloom.core.events import RunStarted
from cogloom.core.items import DEFAULT_USER, MAX_TEXT_CHARACTERS, Assessment, Item, Scope
from cogloom.core.messages import Message, text_of
from cogloom.memory.store import Store
from cogloom.stores import assessments, memories, relationships
from cogloom.util.passages import split
from cogloom.util.values import digest

_ROLES: dict[str, Any] = {"user": "user", "assistant": "assistant"}


@dataclass(frozen=True)
class Turn:
    store: Store
    scope: Scope
    start: RunStarted
    is_last: bool  # Nothing will follow in its thread for now.
    new: Sequence[Message]
    now: Callable[[], datetime]
    is_a_sub_agents: bool = False

    @property
    def thread(self) -> str:
        return " ".join((self.start.thread or f"run {self.start.run_id}").split())[:256]

    @property
    def is_hypothetical(self) -> bool:
        """What might have been said in a fork is not remembered, nor is a sub-agent's talk with its caller."""
        return self.start.fork_of is not None or self.is_a_sub_agents

    @property
    def user_name(self) -> str:
        return "User" if self.scope.user == DEFAULT_USER else self.scope.user

    @property
    def agent_name(self) -> str:
        return self.scope.agent or "Assistant"

    def keep(self, state: Mapping[str, Any]) -> None:
        """Stores the messages of this run so far.

        They are embedded by the next search, so that keeping them costs the turn nothing.
        """
        if self.is_hypothetical:
            return
        items = self._messages_as_items(state)
        if items:
            with self.store.database.writing() as connection:
                memories.add(connection, self.scope, items)

    def _messages_as_items(self, state: Mapping[str, Any]) -> list[Item]:
        """Returns what users and the agent have said in this run. The ids do not change if it is resumed."""
        lines = [(message["role"], message.get("name"), text_of(message.get("content"))) for message in self.new]
        answer = state.get("answer")
        if answer and not any(role == "assistant" and text == answer for role, _, text in lines):
            lines.append(("assistant", None, answer))
        items = []
        for index, (role, name, text) in enumerate(lines):
            if role not in ("user", "assistant") or not text.replace("\0", "").strip():
                continue
            usual_name = self.user_name if role == "user" else self.agent_name
            item = Item(
                id=digest(self.start.run_id, self.scope.agent, index, text)[:12],
                kind="message",
                role=role,
                speaker=str(name or "").strip()[:256] or usual_name,
                text=text.strip()[:MAX_TEXT_CHARACTERS],
                thread=self.thread,
                time=self.now(),
            )
            items.append(item)
        return items

    def archive(self, pieces: Sequence[tuple[str, str, str]]) -> list[str]:
        """Stores each role, speaker and text in passages, and returns the passages that memory now has.

        One that is stored already is not stored again.
        """
        if self.is_hypothetical:
            return []
        thread = f"{self.thread[:240]} (compacted)"  # Apart, so that no assessor takes them for new messages.
        items = [
            Item(
                kind="message",
                role=_ROLES.get(role, "tool"),
                speaker=speaker.strip()[:256] or None,
                text=passage,
                thread=thread,
                time=self.now(),
            )
            for role, speaker, text in pieces
            for passage in split(text.replace("\0", ""))
        ]
        texts = [item.text for item in items]
        stored = self.store.find_stored_messages(self.scope, texts)
        new = {item.text: item for item in items if item.text not in stored}
        if new:
            with self.store.database.writing() as connection:
                memories.add(connection, self.scope, list(new.values()))
        return list(self.store.find_stored_messages(self.scope, texts))

    def unread(self, assessor: str, limit: int, oldest: bool) -> tuple[Assessment | None, list[Item]]:
        """Returns an assessor's last success in this thread, and the oldest or else the newest messages since."""
        with self.store.database.reading() as connection:
            last = assessments.last_success(connection, self.scope, self.thread, assessor)
            return last, memories.messages_since(connection, self.scope, self.thread, last, limit, oldest)

    def store_success(self, assessor: str, last: Assessment | None, read: list[Item], learned: Learned) -> bool:
        """Stores what an assessor learned, and how far it has read.

        Returns False, with nothing stored, if another run has read those messages in the meantime.
        """
        owners = {message.id: message.user for message in read}
        with self.store.database.writing() as connection:
            if read and assessments.last_success(connection, self.scope, self.thread, assessor) != last:
                return False
            for item in learned.items:  # It belongs to whoever said it, and is forgotten with them.
                owner = owners.get(item.source or "") or self.scope.user
                memories.add(connection, replace(self.scope, user=owner), [item])
            for relationship in learned.relationships:
                relationships.relate(connection, self.scope, relationship)
            upto: str | None = None
            if read:
                upto = read[-1].id
            elif last:
                upto = last.upto
            assessments.add(connection, self.scope, self._assessment(assessor, result=learned.result, upto=upto))
        return True

    def store_failure(self, assessor: str, error: str) -> None:
        with self.store.database.writing() as connection:
            assessments.add(connection, self.scope, self._assessment(assessor, error=error))

    def _assessment(self, name: str, **outcome: Any) -> Assessment:
        return Assessment(name=name, time=datetime.now(UTC), thread=self.thread, run_id=self.start.run_id, **outcome)
