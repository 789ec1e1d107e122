"""`cogloom blame APP INPUT --expect TEXT`, which needs no suite and no stored run."""

from pathlib import Path

import pytest

from support.real_apps import SlipsOnce, answer
from support.shell import cli, cli_json, write

APP = """
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def track(parcel: str) -> str:
    "Says where a parcel is."
    Path("tracked").touch()
    return "It is in Ghent." if parcel == "P1" else "It is in Porto."


agent = create_agent(ChatOpenAI(model="own", api_key="made-up-key"), [track])
"""
COMMAND = ["blame", "app.py:agent", "Where is P1?", "--expect", "Ghent"]


@pytest.fixture(autouse=True)
def _app(endpoint):
    write("app.py", APP)
    endpoint.script(any=answer)


def test_an_app_is_run_until_it_slips_and_the_slip_is_named(endpoint):
    endpoint.script(any=SlipsOnce(4))  # The last call of the second run.

    (case,) = cli_json(*COMMAND, "--read-only", "track")["cases"]

    assert case["cause"]["node"] == "model"
    assert case["cause"]["call"] == 3


def test_a_tool_that_may_be_an_action_is_not_run():
    result = cli(*COMMAND)

    assert result.returncode == 2
    assert "--read-only track" in result.stderr
    assert '--fake-tool "track=' in result.stderr
    assert not Path("tracked").exists()


def test_a_faked_action_is_made_in_no_run_and_no_try(endpoint):
    endpoint.script(any=SlipsOnce(2))

    found = cli_json(*COMMAND, "--fake-tool", "track=It is in Ghent. {{ a=b }}")

    assert "It is in Ghent. {{ a=b }}" in str(endpoint.requests[-1])
    assert found["nodes"] == {"model": 1}
    assert not Path("tracked").exists()


def test_an_app_that_is_always_right_has_nothing_to_blame(endpoint):
    result = cli(*COMMAND, "--live-tool", "track")

    assert "each of 5 runs" in result.stderr
    assert len(endpoint.requests) == 10


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([*COMMAND, "--fake-tool", "track"], "what it says"),
        (COMMAND[:2], "Give an input"),
        (COMMAND[:3], "--expect TEXT"),
        ([*COMMAND, "--suite", "s.yaml"], "--suite"),
    ],
)
def test_an_incomplete_command_says_what_to_give(arguments, advice, endpoint):
    result = cli(*arguments)

    assert result.returncode == 2
    assert advice in result.stderr
    assert endpoint.requests == []
