"""`cogloom schema suite` prints a JSON Schema that takes real suites, and marks mistakes in them."""

import json

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from cogloom.evals.suites.json_schema import suite_file_schema
from support.shell import ROOT, cli

SHIPPED = [path for folder in ("evals", "src/cogloom/cli/starter/evals") for path in (ROOT / folder).rglob("*.yaml")]
SUITE = {"graph": "agent.yaml", "scenarios": ["Hello"], "evaluators": ["contains"]}


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(suite_file_schema())


def test_the_command_prints_a_valid_schema():
    printed = json.loads(cli("schema", "suite").stdout)

    Draft202012Validator.check_schema(printed)
    assert printed == suite_file_schema()


def test_the_command_prints_the_schema_of_graphs_unless_it_is_asked_for_another():
    assert json.loads(cli("schema").stdout)["title"] == "Cogloom graph"
    assert cli("schema", "suit").returncode == 2


def test_every_shipped_suite_is_valid(validator):
    assert SHIPPED
    for path in SHIPPED:
        validator.validate(YAML(typ="safe", pure=True).load(path))


@pytest.mark.parametrize(
    "keys",
    [
        {"scenarios": "cases.csv"},
        {"scenarios": [{"name": 7, "question": "Capital of Peru?", "expected": "Lima"}]},
        {"scenarios": [{"simulate": "Get a refund.", "max_turns": 3}]},
        {"scenarios": [{"turns": ["Hi", {"message": "Pay."}, {"answer": 5}, {"role": "user", "content": "Bye"}]}]},
        {"evaluators": "checks.py:is_polite"},
        {"probes": {"use": "observe", "after": "plan"}},
        {"judge": "openai:judge", "user_model": {"model": "openai:user", "retries": "${RETRIES}"}},
        {"variants": {"as it is": None, "brief": {"set": {"limits.visits": 5}}}},
        {"live_tools": "refund", "variables": {"LIMIT": 3}},
    ],
    ids=json.dumps,
)
def test_a_short_form_is_valid(validator, keys):
    validator.validate(SUITE | keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"evaluater": ["contains"]},
        {"scenarios": [{"input": "Hi", "ground_trth": "Hello"}]},
        {"scenarios": [{"turns": ["Pay.", {"aprove": True}]}]},
        {"evaluators": [{"use": "contains", "treshold": 1}]},
        {"probes": [{"use": "observe", "afer": "plan"}]},
        {"gate": {"contains": {"minimum": 0.5}}},
        {"judge": {"modle": "openai:judge"}},
        {"variants": {"brief": {"sets": {}}}},
    ],
    ids=json.dumps,
)
def test_a_misspelt_key_is_not_valid(validator, keys):
    assert not validator.is_valid(SUITE | keys)
