"""Checks that branches can join, and that no two of them overwrite each other."""

from itertools import combinations

from cogloom.core.state import BUILT_IN_KEYS
from cogloom.spec.joins import Joins, Split
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.source import Source

_MOST_PLACES = 1_000_000
Writes = frozenset[tuple[str, str]]  # Each a key, and the node that wrote it.
Places = tuple[str, str]  # Where each of two branches is.
_NOTHING_WRITTEN = (Writes(), Writes())


def check_branches(program: Program, source: Source) -> None:
    writes = {name: _find_exclusive_writes(name, node, program) for name, node in program.nodes.items()}
    places_left = _MOST_PLACES
    for split in program.joins.splits:
        places_left -= _follow_branches(split, writes, program.joins, source, places_left)
        if places_left < 0:
            message = "the branches can be in too many places at once to check. Move some into subgraphs."
            source.report(("nodes",), "too-large", message)
            return


def _find_exclusive_writes(name: str, node: BoundNode, program: Program) -> Writes:
    """Returns a node's writes to the keys that only one of several branches may write."""
    keys = program.exclusive_keys.intersection(node.state_writes)
    if node.foreign:
        keys -= node.foreign.unsure
    return frozenset((key, name) for key in keys)


def _follow_branches(split: Split, writes: dict[str, Writes], joins: Joins, source: Source, most_places: int) -> int:
    """Walks each two of a split's branches until they meet. Returns how many places that took."""
    _, first_nodes = split
    # For each pair of places, what each of the two branches may have written on its way there.
    written_by: dict[Places, tuple[Writes, Writes]] = dict.fromkeys(combinations(first_nodes, 2), _NOTHING_WRITTEN)
    queue = list(written_by)  # It grows while it is walked.
    reported_keys: set[str] = set()
    for count, places in enumerate(queue):
        if count > most_places:
            break
        side = _choose_side_to_move(places, split, joins)
        if side is None:
            _report_deadlock(places, source)
            break
        name = places[side]
        written = written_by[places]

        other_writers = dict(sorted(written[1 - side]))
        clashing_keys = {key for key, _ in writes[name] if key in other_writers or key == "rewritten"}
        for key in sorted(clashing_keys - reported_keys):
            reported_keys.add(key)
            _report_clash(key, name, other_writers.get(key), source)

        targets = dict.fromkeys(target for way in joins.ways[name] if (name, way) != split for target in way)
        for target in targets:
            moved = (target, places[1]) if side == 0 else (places[0], target)
            known = written_by.get(moved, _NOTHING_WRITTEN)
            combined = [known[0] | written[0], known[1] | written[1]]
            combined[side] |= writes[name]
            have_met = moved[0] == moved[1]
            if not have_met and (moved not in written_by or tuple(combined) != known):
                written_by[moved] = combined[0], combined[1]
                queue.append(moved)
    return len(queue)


def _choose_side_to_move(places: Places, split: Split, joins: Joins) -> int | None:
    """Returns which of two branches, 0 or 1, need not wait for the other. None if both must."""
    splitting_node, _ = split
    sides = (1, 0) if places[0] == splitting_node else (0, 1)  # One that is about to begin a new round goes last.
    for side in sides:
        if not joins.waits(places[side], places[1 - side], [split]):
            return side
    return None


def _report_deadlock(places: Places, source: Source) -> None:
    message = (
        f'"{places[0]}" and "{places[1]}" can each lead to the other, so their branches would wait for each '
        "other for ever. Lead the loop back to the node that starts the branches."
    )
    source.report(("nodes", places[0]), "bad-join", message)


def _report_clash(key: str, node: str, other: str | None, source: Source) -> None:
    if key == "rewritten":
        message = f'"{node}" rewrites the conversation while another branch runs. Put it before or after the branches.'
    else:
        who = f'"{other}" and "{node}" both write' if other != node else f'two branches can each have "{node}" write'
        message = f'{who} "{key}" side by side, so one would be lost. {_suggest_fix(key, node, source)}'
    source.report(("nodes", node), "clashing-writes", message)


def _suggest_fix(key: str, node: str, source: Source) -> str:
    if source.data["nodes"][node].get("use") == "review":
        return "An edit replaces the key, so put one review after the other."
    if key in BUILT_IN_KEYS:
        return "Let each write a key of its own, with `into`. A loop of plan and execute goes in a subgraph."
    return "Give the key `merge: append`, `update` or `sum`, or let each write a key of its own."
