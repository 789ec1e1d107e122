"""Gives a run its memory, and keeps what was said in a graph that recalls, assesses or compacts."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cogloom.core.events import Noted, RunStarted
from cogloom.core.items import Scope
from cogloom.core.replay import conversation_of
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.hook import StandingHook
from cogloom.engine.session import Session
from cogloom.spec.check_edges import reachable
from cogloom.spec.model_roles import EMBEDDING_ROLE, Roles
from cogloom.spec.program import Program
from cogloom.spec.schema import END, targets_of
from cogloom.util.concurrency import invoke, run_off_loop
from cogloom.util.errors import Problem, SetupError
from cogloom.util.values import digest

if TYPE_CHECKING:
    from cogloom.memory.memory import Memory
    from cogloom.memory.store import Store
    from cogloom.memory.turn import Turn


def store_for(roles: Roles, folder: Path) -> Store:
    from cogloom.memory.store import Store

    embedder = roles.embedder
    if isinstance(embedder, Problem):
        raise SetupError(str(embedder))
    return Store(folder, embedder)


def folder_of(session: Session) -> Path:
    return session.options.case.memory_folder or session.record.database.folder


def _world_of(start: RunStarted) -> str | None:
    """Returns the world whose memory a run uses.

    A caller who gave no name gets a world of their own, for as long as their thread or else their run.
    """
    if start.world or not start.has_own_memory:
        return start.world
    origin = start.fork_of or start
    return f"unnamed {digest(origin.thread or [origin.run_id])}"


def _make_turn(frame: Frame, new_messages: list[Any]) -> Turn:
    from cogloom.memory.turn import Turn

    session = frame.session
    start = session.start
    scope = Scope(start.user, _world_of(start), frame.character.name if frame.character else "")
    is_last = start.thread is None or session.options.is_catching_up
    store = store_for(frame.roles, folder_of(session))
    return Turn(store, scope, start, is_last, new_messages, session.now, bool(conversation_of(frame.scope)))


def _provide_memory(visit: Visit) -> Memory:
    from cogloom.memory.memory import Memory

    turn = _make_turn(visit.frame, visit.said)
    return Memory(turn.store, turn.scope, is_hypothetical=turn.start.fork_of is not None, now=visit.frame.session.now)


def remembers(program: Program) -> bool:
    return any({"recalls", "assesses", "compacts"} & {*node.traits} for node in program.nodes.values())


def _needs_embedder(program: Program) -> bool:
    inheriting = [child for child in program.subgraphs if EMBEDDING_ROLE not in child.models]
    return remembers(program) or any(map(_needs_embedder, inheriting))


class MemoryHook(StandingHook):
    provides = {"memory": _provide_memory, "turn": lambda visit: _make_turn(visit.frame, visit.said)}

    async def before_run(self) -> None:
        if _needs_embedder(self.session.program):
            await invoke(store_for(self.session.roles, folder_of(self.session)).embedder)

    def excuses(self, frame: Frame, stopped_by: BaseException) -> bool:
        """Says whether a run that was stopped still counts as finished.

        A limit or Ctrl-C costs no answer if nothing but assessors stands between here and the end.
        """
        nodes = frame.program.nodes
        targets = {name: targets_of(node.spec.next or []) for name, node in nodes.items()}
        due = [branch.node for branch in frame.branches.live]
        ahead = [nodes[name] for name in reachable(due, targets) - {END}]
        has_work = any(not node.spec.next or ("assesses" not in node.traits and node.is_metered) for node in ahead)
        if has_work or not frame.values.get("answer"):
            return False
        why = str(stopped_by).partition(". ")[0] or "The run was interrupted"
        self.session.emit(Noted(text=f"{why}, so the assessors did not finish. The answer stands."))
        return True

    async def on_end(self, frame: Frame) -> None:
        if remembers(frame.program):
            await run_off_loop(lambda: _make_turn(frame, frame.said).keep(frame.values))
