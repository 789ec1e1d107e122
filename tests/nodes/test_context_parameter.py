"""Which parameter of a function such as `validate` is given the context."""

import pytest

from cogloom import Context, node
from support.agents import one_node


def by_name(state, ctx):
    return ctx.user == "ana"


def by_keyword(state, *, ctx):
    return ctx.user == "ana"


def by_type(state, wanted: str = "ana", run: Context | None = None):
    return run.user == wanted


def by_place(state, context):
    return context.user == "ana"


def with_a_default(state, wanted="ana"):
    return wanted == "ana"


def with_an_unknown_type(state, ctx: "OnlyForTheChecker"):  # noqa: F821
    return ctx.user == "ana"


def with_another_type(state, name: str):
    return True


def run_with(validate):
    def book() -> str:
        return "booked"

    @node(writes=["answer"])
    def list_tools(state, ctx):
        return {"answer": f"offered: {[tool.name for tool in ctx.tools]}"}

    return one_node(list_tools, tools={"book": {"use": book, "validate": validate}}).run(user="ana")


@pytest.mark.parametrize("validate", [by_name, by_keyword, by_type, by_place, with_a_default, with_an_unknown_type])
def test_the_context_goes_only_to_the_parameter_that_asks_for_it(validate):
    assert run_with(validate).answer == "offered: ['book']"


def test_a_parameter_of_another_type_is_not_given_the_context():
    run = run_with(with_another_type)

    (note,) = [event.text for event in run.events if event.type == "noted"]
    assert run.answer == "offered: []"
    assert "'name'" in note
