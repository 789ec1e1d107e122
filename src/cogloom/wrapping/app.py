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
        self,
        graph: Any,
        name: str | None,
        read_only: Sequence[str],
        tags: dict[str, str],
        file: Path,
        module_names: dict[str, Any],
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
        self.steering_tools = frozenset(name for name, tool in foreign.tools.items() if only_steers_its_app(tool))
        reading_tools = [name for name, tool in foreign.tools.items() if only_reads(tool)]
        self.read_only = frozenset([*read_only, *self.steering_tools, *reading_tools])
        self._module_names = module_names
        self._file: str | None = None

    def find_file(self) -> str | None:
        """Returns the wrapped app as /file.py:name, if it is a variable of the module that wrapped it.

        A script's is not given, since to import that would run the script again.
        """
        names = self._module_names
        if self._file is None and names.get("__name__") != "__main__" and names.get("__file__"):
            for name, value in list(names.items()):
                if getattr(type(value), "_described", None) is self:
                    self._file = f"{Path(names['__file__']).absolute()}:{name}"
        return self._file
