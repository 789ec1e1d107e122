"""The JSON Schema of a graph file, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from cogloom.core.verdict import ROUTES
from cogloom.nodes import BUILT_IN
from cogloom.spec.bind_nodes import load_built_in
from cogloom.spec.node_signature import read_signature
from cogloom.spec.schema import GraphSpec
from cogloom.util.schemas import subschemas

_TEXT = {"type": "string"}
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def graph_file_schema() -> dict[str, Any]:
    settings = {name: read_signature(load_built_in(name)).settings_type for name in BUILT_IN}
    models: list[Any] = [GraphSpec, *settings.values()]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    _allow_short_forms(definitions)
    node = definitions["NodeSpec"]
    node["required"] = ["use"]
    node["oneOf"] = [{"required": ["next"]}, {"required": ["routes"]}]
    node["properties"]["use"] |= {"anyOf": [{"enum": list(BUILT_IN)}, _TEXT]}
    node["allOf"] = [
        {
            "if": {"properties": {"use": {"const": name}}},
            "then": {"properties": {"with": references[model, "validation"]}},
        }
        for name, model in settings.items()
    ]
    routes = {"properties": dict.fromkeys(ROUTES, _TEXT), "minProperties": len(ROUTES)}
    node["allOf"][list(BUILT_IN).index("evaluate")]["then"]["properties"]["routes"] = routes
    root = definitions.pop("GraphSpec") | {"title": "Cogloom graph", "required": ["start", "nodes"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _allow_short_forms(definitions: dict[str, Any]) -> None:
    """What validators accept before the types are applied, which pydantic cannot see."""
    for part in list(subschemas({"$defs": definitions})):
        part.pop("title", None)
        if part.get("type") in ("integer", "number"):
            kind = {key: part.pop(key) for key in list(part) if key not in ("default", "description")}
            part["anyOf"] = [kind, _VARIABLE]
        elif part.get("type") == "array" and part.get("items") == _TEXT:
            part["type"] = ["array", "string"]
    definitions["AssessSettings"]["properties"]["assessors"]["type"] = ["array", "string"]
    for name in ("ModelSpec", "ToolSpec", "Approval", "Entry"):
        definitions[name] = {"anyOf": [_TEXT, definitions[name]]}
