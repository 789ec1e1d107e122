"""What all the invocations of one wrapped app share. It is worked out once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cogloom.spec.app_graph import as_node_name, name_of_app
from cogloom.spec.foreign import Foreign
from cogloom.spec.schema import END, NodeSpec
from cogloom.spec.sketch import sketch_of_nodes
from cogloom.spec.version import version_of_app
from cogloom.tools.langchain_tool import only_reads, only_steers_its_app


class App:
    def __init__(
        self, graph: Any, name: str | None, read_only: Sequence[str], tags: dict[str, str], file: Path
    ) -> None:
        foreign = Foreign(graph, file=file)
        self.version = version_of_app(foreign)
        self.tags = tags
        self.is_function = foreign.is_function
        self.own_name: str = graph.name
        self.name = name or name_of_app(graph)
        self.node = as_node_name(self.name)  # The one that the app's own nodes are inside.
        nodes = {self.node: NodeSpec.model_validate({"use": foreign, "next": END})}
        self.sketch = sketch_of_nodes(self.name, self.node, nodes, {self.node: foreign.sketch}).model_dump_json()
        harmless = [name for name, tool in foreign.tools.items() if only_steers_its_app(tool) or only_reads(tool)]
        self.read_only = frozenset([*read_only, *harmless])
