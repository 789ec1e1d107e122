"""`switch`: takes the route of the first condition that holds. No model is involved."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from cogloom.core.messages import ToolInfo
from cogloom.core.node import Complaint, Settings, node
from cogloom.core.state import State, Update
from cogloom.util.errors import closest, suggest
from cogloom.util.templates import Template, TemplatedData, is_true


class SwitchSettings(Settings):
    cases: dict[str, TemplatedData] = Field(description='For each route, a condition such as "{{ score > 0.8 }}".')
    otherwise: str = Field(alias="else", description="The route to take if no case holds.")

    def complaints(self, tools: Mapping[str, ToolInfo | None], routes: Sequence[str]) -> Iterator[Complaint]:
        for name, condition in self.cases.items():
            if not (isinstance(condition, Template) and condition.is_expression):
                message = f'the case "{name}" should be one expression, in braces and quotes: "{{{{ score > 0.8 }}}}".'
                yield ("cases", name), "bad-value", message
        places = {name: ("cases", name) for name in self.cases} | {self.otherwise: ("else",)}
        unused = [name for name in routes if name not in places]
        unrouted = [n for n in places if n not in routes]
        for name in unrouted:
            fix = suggest(name, unused, f"Add `{name}: NODE` under `routes`.")
            yield places[name], "missing-route", f'"{name}" has no route. {fix}'
        for name in (name for name in unused if not closest(name, unrouted)):
            yield ("cases",), "unknown-route", f'nothing takes the route "{name}". Give it a case, or remove it.'


@node(routes="any")
async def switch(state: State, *, settings: SwitchSettings) -> Update:
    holding = (name for name, condition in settings.cases.items() if is_true(condition.value(state)))
    return {"route": next(holding, settings.otherwise)}
