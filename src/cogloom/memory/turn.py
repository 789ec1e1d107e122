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

    def said(self, state: Mapping[str, Any]) -> list[Item]:
        """The messages of this run so far. Their ids do not change if it is resumed."""
        told = [(message["role"], message.get("name"), text_of(message.get("content"))) for message in self.new]
        if (answer := state.get("answer")) and not any(
            role == "assistant" and text == answer for role, _, text in told
        ):
            told.append(("assistant", None, answer))
        return [
            Item(
                id=digest(self.start.run_id, self.scope.agent, index, text)[:12],
                kind="message",
                role=role,
                speaker=str(name or "").strip()[:256] or (self.user_name if role == "user" else self.agent_name),
                text=text.strip()[:MAX_TEXT_CHARACTERS],
                thread=self.thread,
                time=self.now(),
            )
            for index, (role, name, text) in enumerate(told)
            if role in ("user", "assistant") and text.replace("\0", "").strip()
        ]

    def keep(self, state: Mapping[str, Any]) -> None:
        """They are embedded by the next search, so that keeping them costs the turn nothing."""
        if not self.is_hypothetical and (said := self.said(state)):
            with self.store.database.writing() as connection:
                memories.add(connection, self.scope, said)

    def archive(self, pieces: Sequence[tuple[str, str, str]]) -> list[str]:
        """Stores each role, speaker and text in passages, unless it is stored. Gives those that memory now has."""
        if self.is_hypothetical:
            return []
        thread = f"{self.thread[:240]} (compacted)"  # Apart, so that no assessor takes them for new messages.
        items = [
            Item(
                kind="message",
                role=_ROLES.get(role, "tool"),
                speaker=who.strip()[:256] or None,
                text=part,
                thread=thread,
                time=self.now(),
            )
            for role, who, text in pieces
            for part in split(text.replace("\0", ""))
        ]
        held = self.store.held(self.scope, [item.text for item in items])
        if new := {item.text: item for item in items if item.text not in held}:
            with self.store.database.writing() as connection:
                memories.add(connection, self.scope, list(new.values()))
        return list(self.store.held(self.scope, [item.text for item in items]))

    def unread(self, assessor: str, limit: int, oldest: bool) -> tuple[Assessment | None, list[Item]]:
        """Its last success in this thread, and the oldest or else the newest of the messages since."""
        with self.store.database.reading() as connection:
            last = assessments.last_success(connection, self.scope, self.thread, assessor)
            return last, memories.said_after(connection, self.scope, self.thread, last, limit, oldest)

    def conclude(self, assessor: str, last: Assessment | None, read: list[Item], learned: Learned) -> bool:
        """False, with nothing stored, if another run has read those messages in the meantime."""
        owners = {message.id: message.user for message in read}
        with self.store.database.writing() as connection:
            if read and assessments.last_success(connection, self.scope, self.thread, assessor) != last:
                return False
            for item in learned.items:  # It belongs to whoever said it, and is forgotten with them.
                memories.add(
                    connection, replace(self.scope, user=owners.get(item.source or "") or self.scope.user), [item]
                )
            for seen in learned.relationships:
                relationships.relate(connection, self.scope, seen)
            upto = read[-1].id if read else last.upto if last else None
            assessments.add(connection, self.scope, self._assessment(assessor, result=learned.result, upto=upto))
        return True

    def fail(self, assessor: str, error: str) -> None:
        with self.store.database.writing() as connection:
            assessments.add(connection, self.scope, self._assessment(assessor, error=error))

    def _assessment(self, name: str, **outcome: Any) -> Assessment:
        return Assessment(name=name, time=datetime.now(UTC), thread=self.thread, run_id=self.start.run_id, **outcome)
