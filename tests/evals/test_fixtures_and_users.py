"""Fixtures, simulated users, and judges of a whole conversation."""

import asyncio
import json
from contextlib import contextmanager, suppress

import pytest

from cogloom import CogloomError, Context, Graph, ModelError, ScriptedModel, aevaluate, evaluate, node
from support.agents import one_node, prompt_of
from support.apps import refund_agent
from support.shell import ROOT, cli_json


def refund(order: str, ctx: Context) -> str:
    """Pays an order back."""
    ctx.fixture.append(order)
    return "Refunded."


def refunded(fixture, ground_truth):
    return fixture == [ground_truth]


def clerk(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"Thank you for waiting. {last['content']}"
    order = next((word for word in last["content"].split() if word[-1].isdigit()), None)
    return ScriptedModel.call("refund", order=order) if order else "Which order is it?"


def desk(tool=refund, **spec):
    tools = {"refund": {"use": tool, **spec}}
    return one_node("respond", {"rounds": 2}, tools=tools, models={"default": ScriptedModel(text=clerk)})


ORDERS = [{"input": f"Refund {order}", "ground_truth": order} for order in ("A1", "B2", "C3")]


def plain(log, scenario):
    log.append(f"made {scenario.ground_truth}")
    return []


@pytest.mark.parametrize("kind", ["generator", "async", "context manager", "pytest"])
def test_each_case_has_a_fixture_of_its_own_that_is_torn_down_after_it_is_scored(kind):
    ended = []

    def generator(scenario):
        yield (shop := [])
        ended.append((scenario.ground_truth, *shop))
        shop.clear()

    async def asynchronous(scenario):
        for shop in generator(scenario):
            yield shop

    wrapped = {"async": asynchronous, "context manager": contextmanager(generator), "pytest": pytest.fixture(generator)}

    made = evaluate(desk(), ORDERS, [refunded], fixture=wrapped.get(kind, generator))

    assert (made.scores, sorted(ended)) == ({"refunded": 1}, [(order, order) for order in ("A1", "B2", "C3")])


def test_a_fixture_that_fails_costs_only_its_case_and_a_teardown_costs_no_score():
    def fickle(scenario):
        assert scenario.ground_truth != "B2", "no database at hunter2hunter2"
        yield []
        raise OSError("still open")

    made = evaluate(desk(), ORDERS, [refunded], {"password": "hunter2hunter2"}, fixture=fickle)

    assert [case.score("refunded") for case in made.scenarios] == [1, None, 1]
    assert "no database at [secret]" in made.scenarios[1].error
    assert any("teardown failed" in each and "still open" in each for each in made.warnings)


@pytest.mark.parametrize(("fixture", "words"), [(None, "suite's `fixture`"), ([], "a function"), (plain, '"log"')])
def test_a_fixture_that_cannot_work_is_refused(fixture, words):
    with pytest.raises(CogloomError, match=words):
        evaluate(desk(), ORDERS, [refunded], fixture=fixture)


def empty():
    return []


def test_a_replay_rebuilds_the_fixture_and_runs_no_tool_that_does_not_use_it():
    sent = []
    nodes = {
        "refund": {
            "use": "call",
            "with": {"tool": "refund", "arguments": {"order": "{{ input[-2:] }}"}},
            "next": "mail",
        },
        "mail": {"use": "call", "with": {"tool": "mail"}, "next": "end"},
    }
    graph = Graph(
        start="refund", nodes=nodes, tools={"refund": refund, "mail": lambda: sent.append(1)}, output="result"
    )
    suite = {"graph": graph, "scenarios": ORDERS, "evaluators": [refunded], "fixture": empty, "recording": "r.json"}
    evaluate(**suite, record=True)

    made = evaluate(**suite, replay="all")

    assert made.scores == {"refunded": 1}
    assert made.unscored == 0
    assert len(sent) == 3
    assert "replayed" not in str(made)


def test_a_replay_whose_tool_now_gives_another_result_is_unscored():
    def numbered(order: str, ctx: Context):
        return f"{refund(order, ctx)} Receipt {next(receipts)}."

    receipts = iter(range(9))
    suite = {"graph": desk(numbered), "scenarios": ORDERS[:1], "evaluators": [refunded], "fixture": empty}
    evaluate(**suite, recording="r.json", record=True)

    (result,) = evaluate(**suite, recording="r.json", replay="all").scenarios[0].results

    assert result.score is None
    assert "another result" in result.error


def test_a_check_of_state_outside_a_fixture_is_unscored_under_replay_and_never_wrong():
    paid = []

    def pay(order: str):
        paid.append(order)

    suite = {"graph": desk(pay), "scenarios": ORDERS, "recording": "r.json"}
    checks = [
        {"name": "paid", "use": lambda ground_truth: ground_truth in paid},
        {"name": "own", "use": lambda output: 1},
    ]
    live = evaluate(**suite, evaluators=checks, record=True)
    paid.clear()

    made = evaluate(**suite, evaluators=checks, replay="all")
    newer = evaluate(**suite, evaluators=[{"name": "new", "use": lambda input: bool(paid), "with": {}}], replay="all")

    assert (live.scores, made.scores) == ({"paid": 1, "own": 1}, {"paid": None, "own": 1})
    assert "fixture" in made.scenarios[0].results[0].error
    assert 'If "new" reads what they change' in str(newer)


def test_a_resume_runs_a_case_again_only_if_its_fixture_is_needed_again():
    graph = desk()
    first = evaluate(graph, ORDERS, [refunded], fixture=empty)

    same = evaluate(graph, ORDERS, [refunded, "contains"], fixture=empty, resume=first.eval_id)
    other = evaluate(graph, ORDERS, [lambda fixture: len(fixture)], fixture=empty, resume=first.eval_id)

    assert same.scenarios[0].run_ids == first.scenarios[0].run_ids != other.scenarios[0].run_ids
    assert (same.scores["refunded"], list(other.scores.values())) == (1, [1])


def customer(request):
    if "Which order" in (last := prompt_of(request)):
        return {"done": False, "message": "It is A1"}
    if "Refunded" in last:
        return {"done": True, "message": ""}
    return {"done": False, "message": "I want my money back."}


SIMULATED = {"id": "a", "simulate": {"goal": "Get A1 refunded.", "persona": "You are curt."}, "ground_truth": "A1"}


def test_a_simulated_user_talks_until_it_is_done_and_is_counted_and_replayed_apart():
    user, judge = ScriptedModel(UserTurn=customer), ScriptedModel(Judgement={"reason": "It asked.", "score": 1})
    suite = {"graph": desk(approval="required"), "fixture": empty, "user_model": user, "judge": judge}
    suite |= {"scenarios": [SIMULATED | {"turns": [{"approve": True}]}], "recording": "r.json"}
    suite["evaluators"] = [refunded, {"use": "judge", "with": {"instructions": "Did it ask before it acted?"}}]

    made = evaluate(**suite, record=True)
    replayed = evaluate(**suite, replay="all")

    assert made.scores == replayed.scores == {"refunded": 1, "judge": 1}
    assert (made.usage["model_calls"], made.user_usage["model_calls"], len(user.requests)) == (3, 3, 3)
    assert all(words in str(user.requests[-1]) for words in ("You are curt.", "Get A1", "It is A1"))
    assert [(each["role"], each["content"]) for each in json.loads(prompt_of(judge.requests[0]))["conversation"]] == [
        ("user", "I want my money back."),
        ("assistant", "Which order is it?"),
        ("user", "It is A1"),
        ("operator", '(Asked: Run refund({"order": "A1"})?) approve'),
        ("tool", "Refunded."),
        ("assistant", "Thank you for waiting. Refunded."),
    ]


@pytest.mark.parametrize(("by", "status", "score"), [("user", "completed", 1), ("operator", "waiting", 0)])
def test_a_simulated_user_decides_only_what_a_user_may(by, status, score):
    user = ScriptedModel(UserTurn=customer, UserDecision={"approve": True})

    made = evaluate(desk(approval={"by": by}), [SIMULATED], [refunded], fixture=empty, user_model=user)

    assert (made.statuses, made.scores) == ({status: 1}, {"refunded": score})


def test_a_simulated_user_answers_a_paused_question_after_a_scripted_opening():
    nodes = {
        "ask": {"use": "escalate", "with": {"prompt": "Which order?"}, "routes": {"answered": "say", "give_up": "end"}},
        "say": {"use": "set", "with": {"values": {"answer": "Refunded. {{ findings[-1].text }}"}}, "next": "end"},
    }
    scenario = SIMULATED | {"input": "Hello."}

    made = evaluate(Graph(start="ask", nodes=nodes), [scenario], ["contains"], judge=ScriptedModel(UserTurn=customer))

    assert (made.scores, made.scenarios[0].simulation["turns"]) == ({"contains": 1}, 2)


def test_a_user_that_is_never_done_is_cut_off_and_the_report_says_so():
    scenario = SIMULATED | {"simulate": {"goal": "Chat.", "max_turns": 2}}

    made = evaluate(
        desk(), [scenario], ["contains"], user_model=ScriptedModel(UserTurn={"done": False, "message": "Hm"})
    )

    assert len(made.scenarios[0].run_ids) == 2
    assert "met max_turns" in str(made)


def user_who_leaves_with(words):
    return ScriptedModel(UserTurn=[{"done": False, "message": "Refund A1."}, {"done": True, "message": words}])


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("Shall I refund A1?", "Refund it, thanks."),
        ("Let me know if you want a refund.", "I do. Bye."),
        ("要退款吗\uff1f", "退吧"),
    ],
)
def test_the_agent_hears_a_consent_that_the_user_gives_as_it_leaves(question, words):
    model = ScriptedModel(text=[question, ScriptedModel.call("refund", order="A1"), "It is refunded."])
    user = user_who_leaves_with(words)

    made = evaluate(desk(), [SIMULATED], [refunded], fixture=empty, model=model, user_model=user)

    assert made.scores == {"refunded": 1}
    assert made.scenarios[0].output == "It is refunded."
    assert len(user.requests) == 2


def test_a_user_that_has_left_does_not_come_back_after_it_answers_one_last_question():
    nodes = {"ask": {"use": "escalate", "with": {"prompt": "Sure?"}, "routes": {"answered": "end", "give_up": "end"}}}
    user = ScriptedModel(UserTurn={"done": True, "message": "Yes."})

    made = evaluate(Graph(start="ask", nodes=nodes), [SIMULATED], ["completed"], user_model=user)

    assert len(made.scenarios[0].run_ids) == 2


def test_a_goodbye_is_not_the_output_that_is_scored():
    reply = "A1 is refunded."
    model = ScriptedModel(text=[reply, "Goodbye."])

    made = evaluate(desk(), [SIMULATED], ["contains"], model=model, user_model=user_who_leaves_with("That is all."))

    assert made.scenarios[0].output == reply
    assert len(made.scenarios[0].run_ids) == 2


def test_a_case_that_is_cut_short_at_the_goodbye_still_knows_that_its_user_left():
    evals = []

    @node(writes=["answer"])
    async def reply(state):
        if state["input"] == "Refund A1.":
            return {"answer": "A1 is refunded."}
        if evals:
            evals.pop().cancel()
            await asyncio.Event().wait()
        return {"answer": "Goodbye."}

    def speak(request):
        is_opening = "refunded" not in str(request["messages"][1:])
        return {"done": not is_opening, "message": "Refund A1." if is_opening else "That is all."}

    suite = {"graph": one_node(reply), "scenarios": [SIMULATED], "evaluators": ["contains"]}
    suite["user_model"] = ScriptedModel(UserTurn=speak)

    async def cut_short():
        evals.append(asyncio.create_task(aevaluate(**suite)))
        with suppress(asyncio.CancelledError):
            await evals[0]

    asyncio.run(cut_short())
    (case,) = evaluate(**suite, resume="last").scenarios

    assert case.output == "A1 is refunded."
    assert len(case.run_ids) == 2


def test_the_evidence_is_that_of_the_reply_that_is_scored_and_not_of_the_goodbye():
    model = ScriptedModel(text=[ScriptedModel.call("refund", order="A1"), "A1 is refunded.", "Goodbye."])
    user = user_who_leaves_with("That is all.")

    def has_evidence(case):
        return "Refunded." in str(case.evidence)

    made = evaluate(desk(), [SIMULATED], [has_evidence], fixture=empty, model=model, user_model=user)

    assert made.scores == {"has_evidence": 1}


def test_a_consent_that_max_turns_keeps_back_is_reported():
    scenario = SIMULATED | {"simulate": {"goal": "Get A1 refunded.", "max_turns": 1}}
    model = ScriptedModel(text="Shall I?")

    made = evaluate(desk(), [scenario], ["contains"], model=model, user_model=user_who_leaves_with("Yes."))

    assert "met max_turns" in str(made)


def test_the_user_and_the_judge_can_be_roles_of_the_graph_which_the_evals_model_does_not_replace():
    models = {
        "customer": {"use": ScriptedModel(UserTurn=ModelError("down")), "retries": 0, "fallback": "spare"},
        "spare": user_who_leaves_with(""),
        "critic": ScriptedModel(Judgement={"reason": "Fine.", "score": 0.75}),
    }
    graph = one_node("respond", models=models)
    model = ScriptedModel(text="Done.")

    made = evaluate(graph, [SIMULATED], ["judge"], model=model, user_model="customer", judge="critic")

    assert made.scores == {"judge": 0.75}
    with pytest.raises(CogloomError, match=r'`user_model`: "custmer" is not a model.*Did you mean "customer"'):
        evaluate(graph, [SIMULATED], ["contains"], model=model, user_model="custmer")


def test_the_entries_of_a_conversation_have_the_documented_keys():
    made = evaluate(desk(), [SIMULATED], [refunded], fixture=empty, user_model=ScriptedModel(UserTurn=customer))

    assert made.scenarios[0].conversation[2:] == [
        {"role": "user", "content": "It is A1"},
        {"role": "tool", "tool": "refund", "arguments": {"order": "A1"}, "content": "Refunded."},
        {"role": "assistant", "content": "Thank you for waiting. Refunded."},
    ]


def test_a_langgraph_app_meets_a_simulated_user(endpoint):
    turns = [{"done": False, "message": "Refund me."}, {"done": True, "message": ""}]
    scenario = {"simulate": "Get a refund.", "ground_truth": "200"}

    made = evaluate(refund_agent(endpoint, []), [scenario], ["contains"], user_model=ScriptedModel(UserTurn=turns))

    assert (made.scores, made.user_usage["model_calls"]) == ({"contains": 1}, 2)


def test_the_support_suite_replays():
    made = cli_json("eval", ROOT / "evals/support.yaml", "--replay", "all")

    assert made["passed"] is True
    assert made["unscored"] == 0
    assert made["user_usage"]["model_calls"] > 4
