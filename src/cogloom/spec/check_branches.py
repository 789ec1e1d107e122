"""Checks that branches can join, and that no two of them overwrite each other."""

from itertools import combinations

from cogloom.core.state import BUILT_IN_KEYS
from cogloom.spec.joins import Split
from cogloom.spec.program import Program
from cogloom.spec.source import Source

_MOST_PLACES = 1_000_000
Writes = frozenset[tuple[str, str]]  # Each a key, and the node that wrote it.
Places = tuple[str, str]  # Where each of two branches is.


def check_branches(program: Program, source: Source) -> None:
    writes = {
        name: frozenset(
            (key, name)
            for key in program.exclusive_keys.intersection(node.state_writes)
            if not (node.foreign and key in node.foreign.unsure)
        )
        for name, node in program.nodes.items()
    }
    room = _MOST_PLACES
    for split in program.joins.splits:
        if (room := room - _follow(split, writes, program, source, room)) < 0:
            message = "the branches can be in too many places at once to check. Move some into subgraphs."
            source.report(("nodes",), "too-large", message)
            return


def _follow(split: Split, writes: dict[str, Writes], program: Program, source: Source, room: int) -> int:
    """Walks each two of a split's branches until they meet. Returns how many places that took."""
    joins, nothing = program.joins, (Writes(), Writes())
    seen: dict[Places, tuple[Writes, Writes]] = dict.fromkeys(combinations(split[1], 2), nothing)
    waiting, told = list(seen), set[str]()
    for count, places in enumerate(waiting):
        if count > room:
            break
        sides = (1, 0) if places[0] == split[0] else (0, 1)  # One that is about to begin a new round goes last.
        side = next((side for side in sides if not joins.waits(places[side], places[1 - side], [split])), None)
        if side is None:
            message = (
                f'"{places[0]}" and "{places[1]}" can each lead to the other, so their branches would wait for each '
                "other for ever. Lead the loop back to the node that starts the branches."
            )
            source.report(("nodes", places[0]), "bad-join", message)
            break
        name, written = places[side], seen[places]
        theirs = dict(sorted(written[1 - side]))
        for key in sorted({key for key, _ in writes[name] if key in theirs or key == "rewritten"} - told):
            told.add(key)
            _report(key, name, theirs.get(key), source)
        for target in dict.fromkeys(target for way in joins.ways[name] if (name, way) != split for target in way):
            moved = (places[0], target) if side else (target, places[1])
            known = seen.get(moved, nothing)
            now = [known[0] | written[0], known[1] | written[1]]
            now[side] |= writes[name]
            if moved[0] != moved[1] and (moved not in seen or tuple(now) != known):
                seen[moved] = now[0], now[1]
                waiting.append(moved)
    return len(waiting)


def _report(key: str, node: str, other: str | None, source: Source) -> None:
    if key == "rewritten":
        message = f'"{node}" rewrites the conversation while another branch runs. Put it before or after the branches.'
    else:
        who = f'"{other}" and "{node}" both write' if other != node else f'two branches can each have "{node}" write'
        fix = (
            "An edit replaces the key, so put one review after the other."
            if source.data["nodes"][node].get("use") == "review"
            else "Give the key `merge: append`, `update` or `sum`, or let each write a key of its own."
            if key not in BUILT_IN_KEYS
            else "Let each write a key of its own, with `into`. A loop of plan and execute goes in a subgraph."
        )
        message = f'{who} "{key}" side by side, so one would be lost. {fix}'
    source.report(("nodes", node), "clashing-writes", message)
