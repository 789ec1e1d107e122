"""What a type checker sees of the context, and how a node's parameters are told apart."""

import subprocess
import sys
from pathlib import Path

import pytest

import cogloom
from cogloom import BlockingContext, Context, node


def by_type(state, name: str, run: Context):
    return {"answer": f"{name} for {run.user}"}


def by_name(state, name, *, ctx):
    return {"answer": f"{name} for {ctx.user}"}


def blocking(state, run: BlockingContext, name: str):
    return {"answer": f"{name} for {run.user}"}


def untyped(state, run, name):
    return {"answer": f"{name} for {run.user}"}


def without_context(state, name: str):
    return {"answer": f"{name} for ana"}


@pytest.mark.parametrize("function", [by_type, by_name, blocking, untyped, without_context])
def test_the_context_is_known_by_its_name_or_its_type(function):
    only = {"use": node(writes=["answer"])(function), "with": {"name": "A lamp"}, "next": "end"}

    run = cogloom.Graph(start="only", nodes={"only": only}).run(user="ana")

    assert run.answer == "A lamp for ana"


def test_a_type_checker_knows_what_a_model_returns():
    Path("own.py").write_text(
        "from typing import assert_type\n"
        "from cogloom.core.context import BlockingContext, Context\n"
        "class City: ...\n"
        "async def awaiting(ctx: Context) -> None:\n"
        "    assert_type(await ctx.model('Which?', schema=City), City)\n"
        "    assert_type(await ctx.model('Which?'), str)\n"
        "def blocking(ctx: BlockingContext) -> None:\n"
        "    assert_type(ctx.model('Which?', schema=City), City)\n"
    )
    source = Path(cogloom.__file__).with_name("core") / "context.py"

    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=skip", "--no-site-packages", "own.py", source],
        capture_output=True,
        text=True,
    )

    assert [line for line in checked.stdout.splitlines() if line.startswith("own.py")] == []
    assert "checked 2 source files" in checked.stdout or "Success" in checked.stdout
