"""`@node`: a function, with what it declares so that a graph can be checked without running it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args, overload

from cogloom.core.messages import ToolInfo
from cogloom.util.errors import suggest
from cogloom.util.frozen import Frozen

# Each declaration may instead be a function of the node's settings.
Names = Sequence[str] | Callable[[Any], Sequence[str]]
Calls = int | Callable[[Any], int | None] | None
Trait = Literal["plans", "proposes", "judges", "judges_actions", "passes_replies", "recalls", "assesses", "compacts"]
Traits = Sequence[Trait] | Callable[[Any], Sequence[Trait]]
Complaint = tuple[tuple[str, ...], str, str]  # The keys under `with`, a code and a message.


class Settings(Frozen):
    """A node's whole `with`, for a function whose third parameter has such a type."""

    variables: ClassVar[tuple[str, ...]] = ()  # What its templates can use besides the state.
    reads_instructions: ClassVar[bool] = False  # Whether its prompts have the graph's.
    checks: ClassVar[int] = 0  # Further model calls that a visit may make under the small profile.

    @property
    def needs_a_capable_model(self) -> bool:
        """Whether the node leaves actions unjudged if its model has the small profile."""
        return False

    def complaints(self, tools: Mapping[str, ToolInfo | None], routes: Sequence[str]) -> Iterator[Complaint]:
        """What does not fit the rest of the graph. A tool that has problems of its own is None."""
        return iter(())


@dataclass(frozen=True)
class Node:
    function: Callable[..., Any]
    reads: Names = ()
    writes: Names = ()
    routes: Sequence[str] | Literal["any"] = ()
    model_calls: Calls = None
    traits: Traits = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@overload
def node(function: Callable[..., Any], /) -> Node: ...
@overload
def node(
    *,
    reads: Names = (),
    writes: Names = (),
    routes: Sequence[str] = (),
    model_calls: Calls = None,
    traits: Traits = (),
) -> Callable[[Callable[..., Any]], Node]: ...
def node(
    function: Callable[..., Any] | None = None,
    /,
    *,
    reads: Names = (),
    writes: Names = (),
    routes: Sequence[str] = (),
    model_calls: Calls = None,
    traits: Traits = (),
) -> Node | Callable[[Callable[..., Any]], Node]:
    """Makes `function(state, ctx, ...)` a node. Its further parameters are set by `with` in the graph.

    `reads` and `writes` name state keys. `routes` names the values that it may return under "route", or is
    "any" for whichever the graph gives it. `model_calls` is the most that one visit makes; it is enforced,
    and tightens the worst case that `cogloom check` prints. `traits` says what part it plays, such as "plans".
    """
    for label, names in (("reads", reads), ("writes", writes), ("routes", routes), ("traits", traits)):
        if isinstance(names, str) and (label, names) != ("routes", "any"):
            raise TypeError(f'{label} takes a list: write {label}=["{names}"].')

    if not callable(traits):
        for trait in traits:
            if trait not in get_args(Trait):
                raise ValueError(f'There is no trait "{trait}". {suggest(trait, get_args(Trait))}')

    def declare(function: Callable[..., Any]) -> Node:
        return Node(function, reads, writes, routes, model_calls, traits)

    return declare(function) if function else declare
