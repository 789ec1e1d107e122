"""What a person can say to a LangGraph app that waits, and how a wrong reply is corrected."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, field_validator

from cogloom import CogloomError, InputError, ScriptedModel, evaluate, load_run
from support.agents import events_of, kill_after, one_node
from support.apps import asking_app, chat_model, refund_agent
from support.endpoint import tool_calls
from support.serving import served
from support.shell import cli

in_both_modes = pytest.mark.parametrize("mode", ["batched", "per_call"])


class Order(BaseModel):
    crates: int

    @field_validator("crates")
    @classmethod
    def _is_even(cls, crates):
        if crates % 2:
            raise ValueError("crates go in pairs")
        return crates


class Asked(TypedDict, total=False):
    input: str
    answer: str
    notes: Annotated[list, operator.add]


@pytest.fixture
def refunded():
    return []


@pytest.fixture
def guarded(endpoint, refunded):
    def build(mode, *allowed):
        rule = {"allowed_decisions": list(allowed), "description": "Check the fraud list."} if allowed else True
        middleware = HumanInTheLoopMiddleware({"refund": rule}, interrupt_mode=mode)
        return refund_agent(endpoint, refunded, middleware=[middleware])

    return build


def app_of(ask):
    return StateGraph(Asked).add_node("ask", ask).add_edge(START, "ask").compile()


def asking_for(schema):
    return app_of(lambda _: {"answer": repr(interrupt("What is it to be?", response_schema=schema))})


def decide(graph, run, choice, value):
    (pending,) = run.pending
    return graph.resume(run.run_id, **{choice: [pending.id] if choice == "approve" else {pending.id: value}})


@in_both_modes
@pytest.mark.parametrize(
    ("choice", "value", "paid", "told"),
    [
        ("approve", None, [200], "refunded 200"),
        ("edit", {"euros": 5}, [5], "refunded 5"),
        ("reject", "Too much.", [], "Too much."),
        ("answer", "Paid in cash.", [], "Done: Paid in cash."),
    ],
)
def test_each_decision_reaches_the_middleware(guarded, refunded, mode, choice, value, paid, told):
    graph = one_node(guarded(mode))
    waiting = graph.run("Refund me.")

    run = decide(graph, waiting, choice, value)

    assert waiting.pending[0].kind == "approval"
    assert waiting.pending[0].arguments == {"euros": 200}
    assert refunded == paid
    assert told in run.answer


@in_both_modes
@pytest.mark.parametrize(("choice", "value"), [("edit", {"euros": 5}), ("answer", "Paid.")])
def test_a_decision_that_the_app_forbids_changes_nothing(guarded, refunded, mode, choice, value):
    graph = one_node(guarded(mode, "approve", "reject"))
    waiting = graph.run("Refund me.")

    with pytest.raises(InputError, match="Use --approve or --reject"):
        decide(graph, waiting, choice, value)
    decide(graph, waiting, "approve", None)

    assert "fraud list" in waiting.pending[0].question
    assert refunded == [200]


@in_both_modes
def test_an_answer_with_no_id_is_only_for_a_call_that_cannot_be_approved(guarded, mode):
    open_to_all = one_node(guarded(mode))
    only_answered = one_node(guarded(mode, "respond"))

    with pytest.raises(InputError, match="An answer approves nothing"):
        open_to_all.resume(open_to_all.run("Refund me.").run_id, answer="yes")
    assert only_answered.resume(only_answered.run("Refund me.").run_id, answer="No.").answer == "Done: No."


@pytest.mark.parametrize("allowed", [(), ("edit",)])
def test_a_wrong_edit_of_a_call_can_be_corrected(guarded, refunded, allowed):
    graph = one_node(guarded("per_call", *allowed))
    waiting = graph.run("Refund me.")

    with pytest.raises(InputError, match="euros: 'few' is not of type 'integer'"):
        decide(graph, waiting, "edit", {"euros": "few"})
    decide(graph, waiting, "edit", {"euros": 5})

    assert refunded == [5]


def test_the_calls_of_one_reply_are_decided_one_by_one(endpoint, guarded, refunded):
    graph = one_node(guarded("per_call"))
    endpoint.script(text=[tool_calls(("a", "refund", '{"euros": 1}'), ("b", "refund", '{"euros": 2}')), "Done."])
    waiting = graph.run("Refund me.")
    ids = {pending.arguments["euros"]: pending.id for pending in waiting.pending}

    graph.resume(waiting.run_id, approve=[ids[2]])
    run = graph.resume(waiting.run_id, reject=[ids[1]])

    assert run.answer == "Done."
    assert refunded == [2]


def test_a_kill_after_an_approved_call_neither_repeats_it_nor_asks_again(guarded, refunded):
    graph = one_node(guarded("per_call"))
    run = decide(graph, graph.run("Refund me."), "approve", None)

    kill_after(run, events_of(run, "tool_finished")[0].seq)

    assert graph.resume(run.run_id).answer == "Done: refunded 200"
    assert refunded == [200]


@pytest.mark.parametrize(
    ("choice", "value"), [("answer", "four"), ("edit", {"crates": "many"}), ("approve", None), ("reject", "")]
)
def test_a_reply_that_does_not_fit_is_not_recorded(choice, value):
    graph = one_node(asking_for(Order))
    waiting = graph.run("Go.")

    with pytest.raises(InputError):
        decide(graph, waiting, choice, value)

    assert len(load_run(waiting.run_id).events) == len(waiting.events)
    assert decide(graph, waiting, "edit", {"crates": 4}).answer == "Order(crates=4)"


@pytest.mark.parametrize(
    ("schema", "choice", "value", "reply"),
    [
        (Order, "answer", '{"crates": 4}', "Order(crates=4)"),
        (str, "answer", "4", "'4'"),
        (bool, "reject", "", "False"),
        ({"type": "integer"}, "answer", "4", "4"),
        ({"type": "string", "pattern": r"^\p{L}+$"}, "answer", "tin", "'tin'"),
    ],
)
def test_a_reply_is_read_as_its_schema_asks(schema, choice, value, reply):
    graph = one_node(asking_for(schema))

    assert decide(graph, graph.run("Go."), choice, value).answer == reply


def calling_its_own(app):
    return app_of(lambda state: app.invoke(state))


@pytest.mark.parametrize("around", [lambda app: app, app_of, calling_its_own], ids=["node", "subgraph", "invoked"])
def test_a_reply_that_a_validator_refuses_is_asked_for_again(around):
    def ask(_):
        name = interrupt("Who is it for?")
        return {"answer": f"{interrupt('How many?', response_schema=Order).crates} for {name}"}

    graph = one_node(around(app_of(ask)))
    waiting = decide(graph, graph.run("Go."), "answer", "Ana")

    again = decide(graph, waiting, "edit", {"crates": 3})

    assert "crates go in pairs" in again.pending[0].question
    assert decide(graph, again, "edit", {"crates": 4}).answer == "4 for Ana"


def test_a_tool_whose_reply_a_validator_refuses_asks_again(endpoint):
    def order() -> str:
        """Orders crates."""
        return f"{interrupt('How many?', response_schema=Order).crates} ordered"

    endpoint.script(text=[tool_calls(("c", "order", "{}")), lambda request: request["messages"][-1]["content"]])
    graph = one_node(create_agent(chat_model(endpoint), [order]))

    again = decide(graph, graph.run("Go."), "edit", {"crates": 3})
    run = decide(graph, again, "edit", {"crates": 4})

    assert run.answer == "4 ordered"
    assert run.unresolved == []


def test_the_command_shows_what_fits_and_takes_a_correction():
    first = cli("run", asking_app(), "Go.", "--run-id", "r")
    second = cli("resume", "r", "--answer", "blue")

    wrong = cli("resume", "r", "--answer", "five")
    right = cli("resume", "r", "--answer", "5")

    assert "in the tool's place" in first.stdout
    assert "--approve" not in first.stdout
    assert '"integer"' in second.stdout
    assert "does not fit its schema" in wrong.stderr
    assert right.stdout.strip() == "blue, 6"


def test_a_wrong_reply_over_http_is_refused_and_corrected():
    with served(asking_app()) as api:
        api.post("/v1/runs?wait=60", json={"input": "Go.", "run_id": "r"})
        waiting = api.post("/v1/runs/r/resume?wait=60", json={"answer": "blue"}).json()

        wrong = api.post("/v1/runs/r/resume?wait=60", json={"answer": "five"})
        right = api.post("/v1/runs/r/resume?wait=60", json={"answer": "5"})

    assert waiting["pending"][0]["reply_schema"] == {"type": "integer"}
    assert wrong.status_code == 422
    assert right.json()["answer"] == "blue, 6"


@in_both_modes
@pytest.mark.parametrize("subject", [lambda app: app, one_node], ids=["app", "node"])
def test_a_suite_answers_in_a_tools_place(guarded, mode, subject):
    scenario = {"turns": ["Refund me.", {"answer": "Paid in cash."}], "ground_truth": "Done: Paid in cash."}

    assert evaluate(subject(guarded(mode)), [scenario], ["exact"]).scores == {"exact": 1}


@pytest.mark.parametrize("subject", [lambda app: app, one_node], ids=["app", "node"])
def test_a_scripted_decision_that_the_app_forbids_fails_only_its_case(guarded, refunded, subject):
    scenario = {"turns": ["Refund me.", {"approve": True}], "ground_truth": "refunded"}

    assert evaluate(subject(guarded("per_call", "reject")), [scenario], ["contains"]).scores == {"contains": 0}
    assert refunded == []


def test_a_suite_is_told_that_its_reply_does_not_fit():
    def score(crates):
        scenario = {"turns": ["Go.", {"edit": {"crates": crates}}], "ground_truth": "Order(crates=4)"}
        return evaluate(asking_for(Order), [scenario], ["exact"]).scores["exact"]

    with pytest.raises(CogloomError, match="crates: 'many' is not of type 'integer'"):
        score("many")
    assert score(4) == 1


def test_a_simulated_user_corrects_a_reply_that_does_not_fit():
    replies = [{"done": False, "message": text} for text in ("Crates, please.", "four", "4", "")]
    user = ScriptedModel(UserTurn=replies)
    scenario = {"simulate": "Order four crates.", "ground_truth": "4"}

    evaluation = evaluate(asking_for(int), [scenario], ["exact"], user_model=user)

    assert evaluation.scores == {"exact": 1}
    assert "does not fit its schema" in str(user.requests[2])
