"""Gives a run its memory, and keeps what was said in a graph that recalls, assesses or compacts."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cogloom.core.events import Noted
from cogloom.core.items import Scope
from cogloom.engine.frame import Frame
from cogloom.engine.hook import Hook
from cogloom.engine.session import Session
from cogloom.spec.model_roles import EMBEDDING_ROLE, Roles
from cogloom.spec.program import Program
from cogloom.spec.schema import END
from cogloom.util.concurrency import invoke, unblocked
from cogloom.util.errors import Problem, SetupError

if TYPE_CHECKING:
    from cogloom.memory.memory import Memory
    from cogloom.memory.store import Store
    from cogloom.memory.turn import Turn


def store_for(roles: Roles, folder: Path) -> Store:
    from cogloom.memory.store import Store

    if isinstance(embedder := roles.embedder, Problem):
        raise SetupError(str(embedder))
    return Store(folder, embedder)


def folder_of(session: Session) -> Path:
    return session.options.case.memory_folder or session.record.database.folder


def _turn(frame: Frame) -> Turn:
    from cogloom.memory.turn import Turn

    session, start = frame.session, frame.session.start
    scope = Scope(start.user, start.world, frame.character.name if frame.character else "")
    is_last = start.thread is None or session.options.is_catching_up
    return Turn(store_for(frame.roles, folder_of(session)), scope, start, is_last, frame.said, session.now)


def _memory(frame: Frame) -> Memory:
    from cogloom.memory.memory import Memory

    turn = _turn(frame)
    return Memory(turn.store, turn.scope, is_hypothetical=turn.is_hypothetical, now=frame.session.now)


def remembers(program: Program) -> bool:
    return any({"recalls", "assesses", "compacts"} & {*node.traits} for node in program.nodes.values())


def _needs_embedder(program: Program) -> bool:
    inheriting = [child for child in program.subgraphs if EMBEDDING_ROLE not in child.models]
    return remembers(program) or any(map(_needs_embedder, inheriting))


class MemoryHook(Hook):
    provides = {"memory": _memory, "turn": _turn}

    async def before_run(self) -> None:
        if _needs_embedder(self.session.program):
            await invoke(store_for(self.session.roles, folder_of(self.session)).embedder)

    def excuses(self, frame: Frame, stopped_by: BaseException) -> bool:
        """A limit or Ctrl-C costs no answer if nothing but assessors stands between here and the end."""
        nodes, name, seen = frame.program.nodes, frame.next, {END}
        while name not in seen and ("assesses" in nodes[name].traits or not nodes[name].is_metered):
            seen.add(name)
            name = nodes[name].spec.next or name
        if name != END or not frame.values.get("answer"):
            return False
        why = str(stopped_by).partition(". ")[0] or "The run was interrupted"
        self.session.emit(Noted(text=f"{why}, so the assessors did not finish. The answer stands."))
        return True

    async def on_end(self, frame: Frame) -> None:
        if remembers(frame.program):
            await unblocked(lambda: _turn(frame).keep(frame.values))
