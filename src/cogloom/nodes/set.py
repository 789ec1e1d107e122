"""`set`: writes values that templates work out from the state. No model is involved."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from cogloom.core.messages import ToolInfo
from cogloom.core.node import Complaint, Settings, node
from cogloom.core.state import State, Update
from cogloom.util.templates import TemplatedData, fill


class SetSettings(Settings):
    values: dict[str, TemplatedData] = Field(description='For each key, a value or a template such as "{{ n + 1 }}".')

    def complaints(self, tools: Mapping[str, ToolInfo | None], routes: Sequence[str]) -> Iterator[Complaint]:
        if not self.values:
            yield ("values",), "missing-key", '"values" is empty. Give it a state key and its value.'


@node(writes=lambda settings: list(settings.values))
async def set(state: State, *, settings: SetSettings) -> Update:
    return dict(fill(settings.values, state))
