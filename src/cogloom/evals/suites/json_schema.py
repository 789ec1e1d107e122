"""The JSON Schema of a suite's file, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from cogloom.evals.scoring import evaluators
from cogloom.evals.suites.scenarios import COLUMN_SPELLINGS, SIMULATION_COLUMNS, Scenario
from cogloom.evals.suites.schema import SuiteSpec
from cogloom.nodes import probes
from cogloom.spec.json_schema import graph_file_schema
from cogloom.spec.transforms import ProbeSpec
from cogloom.util.schemas import subschemas

Schema = dict[str, Any]
_TEXT = {"type": "string"}
_SCALAR = {"type": ["string", "number"]}
_CHAT_MESSAGE = {"type": "object", "properties": {"role": {"const": "user"}}, "required": ["role", "content"]}
_AS_IN_A_GRAPH = ("ModelSpec", "RequestSettings", "Price")


def suite_file_schema() -> Schema:
    """Returns the schema. It adds what validators accept before the types are applied, which pydantic cannot see."""
    _, schema = models_json_schema([(SuiteSpec, "validation"), (Scenario, "validation"), (ProbeSpec, "validation")])
    definitions = schema["$defs"]
    for part in subschemas(schema):
        part.pop("title", None)
        if part.get("type") == "string":  # A number is read as text.
            part |= _SCALAR

    graph_definitions = graph_file_schema()["$defs"]
    for name in _AS_IN_A_GRAPH:
        definitions[name] = graph_definitions[name]
    evaluator_name = _built_in_or_own(list(evaluators.BUILT_IN))
    definitions["EvaluatorSpec"]["properties"]["use"] = evaluator_name
    definitions["ProbeSpec"]["properties"]["use"] = _built_in_or_own(list(probes.BUILT_IN))
    _allow_short_scenarios(definitions)

    root = definitions.pop("SuiteSpec") | {"title": "Cogloom suite"}
    root["properties"] |= {
        "graph": _TEXT,
        "scenarios": {"anyOf": [_TEXT, {"type": "array", "items": _reference("Scenario")}]},
        "evaluators": _one_or_more({"anyOf": [evaluator_name, _reference("EvaluatorSpec")]}),
        "probes": _one_or_more(_reference("ProbeSpec")),
        "fixture": _TEXT,
        "live_tools": _one_or_more(_TEXT),
        "read_only": _one_or_more(_TEXT),
        "recording": _TEXT,
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _allow_short_scenarios(definitions: dict[str, Schema]) -> None:
    """Allows the other names of a scenario's keys, and text in place of a scenario, a turn or a simulated user."""
    scenario_keys = definitions["Scenario"]["properties"]
    for key, names in COLUMN_SPELLINGS.items():
        scenario_keys |= dict.fromkeys(names, scenario_keys[key])
    for key in SIMULATION_COLUMNS:
        scenario_keys[key] = definitions["Simulation"]["properties"][key]
    turn_keys = definitions["Turn"]["properties"]
    turn_keys["message"] = turn_keys["input"]
    definitions["Scenario"] = {"anyOf": [_TEXT, definitions["Scenario"]]}
    definitions["Simulation"] = {"anyOf": [_TEXT, definitions["Simulation"]]}
    definitions["Turn"] = {"anyOf": [_SCALAR, _CHAT_MESSAGE, definitions["Turn"]]}


def _built_in_or_own(names: list[str]) -> Schema:
    """Allows any text. The names are there for an editor to offer."""
    return {"anyOf": [{"enum": names}, _TEXT]}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}
