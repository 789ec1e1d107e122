"""`assess`: gates, results, failures, and the assessors that come with it."""

import asyncio

import pytest

from cogloom import Assessor, Graph, ScriptedModel, run_examples
from support.agents import events_of, one_node
from support.chats import asked_for, chat, reflection, seen_by_model
from support.shell import problems_in


def counter(name="count", **keys):
    return Assessor(name=name, description="Counts.", handler=lambda state: len(state["new_messages"]), **keys)


def results(memory, name="count"):
    return [made.result for made in memory.assessments(name)]


def talk(graph, *lines, **replies):
    model = ScriptedModel(text="Yes.", **replies)
    return [graph.run(line, model=model, thread="t") for line in lines]


@pytest.mark.parametrize(
    ("gates", "expected"),
    [
        ({}, [2, 2, 2, 2, 2]),
        ({"every_messages": 4}, [4, 4]),
        ({"every_seconds": 3600}, [2]),
        ({"when": "{{ input == 'go' }}"}, [2, 4, 2]),
        ({"every_messages": 4, "when": "{{ input == 'go' }}"}, [6]),
    ],
)
def test_gates_combine(memory, gates, expected):
    talk(chat("assess", assessors=[{"use": counter(), **gates}]), "go", "wait", "go", "go", "wait")
    assert results(memory) == expected


def test_before_the_reply_only_those_that_always_run_do_and_later_nodes_see_their_results(memory):
    nodes = {
        "assess": {"use": "assess", "with": {"assessors": [counter("idle"), counter(always_run=True)]}, "next": "say"},
        "say": {"use": "prompt", "with": {"prompt": "{{ assessments }}"}, "next": "end"},
    }
    model = ScriptedModel(text=lambda request: request["messages"][-1]["content"])
    assert Graph(start="assess", nodes=nodes).run("Hello", model=model).answer == '{"count": 1}'


def test_validators_run_side_by_side_and_before_any_handler():
    log, meeting = [], asyncio.Barrier(2)

    def made(name, verdict):
        async def validate(state, ctx):
            await meeting.wait()
            log.append("validate")
            return verdict

        return Assessor(name=name, description="", validate=validate, handler=lambda: log.append(name))

    talk(chat("assess", assessors=[made("no", False), made("yes", True)], timeout=20), "Hello")
    assert log == ["validate", "validate", "yes"]


async def hang(state):
    await asyncio.sleep(60)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"handler": lambda: 1 / 0}, "ZeroDivisionError"),
        ({"handler": print, "validate": lambda state: state["nothing"]}, "KeyError"),
        ({"handler": hang}, "longer than"),
        ({"handler": lambda: object()}, "object"),
        ({"handler": lambda state, ctx: ctx.model("?", schema=int)}, "no int reply"),
    ],
)
def test_one_that_fails_is_recorded_and_costs_neither_the_turn_nor_the_others(memory, keys, words):
    broken = Assessor(name="broken", description="", **keys)
    (run,) = talk(chat("assess", assessors=[broken, counter()], timeout=1 if keys["handler"] is hang else 60), "Hello")
    assert (run.status, run.answer, results(memory)) == ("completed", "Yes.", [2])
    assert words in memory.assessments("broken")[0].error


def test_a_limit_that_is_met_after_the_reply_leaves_the_answer_standing():
    (run,) = talk(chat(limits={"model_calls": 1}, every_messages=1), "Hello", Reflection=reflection())
    assert (run.status, run.answer) == ("completed", "Yes.")
    assert "assessors did not finish" in events_of(run, "noted")[0].text
    assert "Yes." in seen_by_model("And?", user=None, thread="t")


def test_performance_and_the_review_every_twenty_messages_are_stored(memory):
    judged = {"reason": "Fine.", "accuracy": 0.9, "user_satisfaction": 0.5, "improvement_areas": ["Say more."]}
    review = {
        "reason": "",
        "response_quality": 1,
        "user_engagement": 0.5,
        "goal_progress": 0.5,
        "ethical_compliance": 1,
    }
    talk(
        chat("assess", assessors=["performance", "COMPREHENSIVE_EVALUATION"]),
        *"abcdefghijk",
        Performance=judged,
        Review=review,
    )
    first = results(memory, "performance")[0]
    assert first == judged | {"response_seconds": first["response_seconds"]}
    assert first["response_seconds"] > 0
    assert len(results(memory, "performance")) == 11
    assert results(memory, "comprehensive") == [review | {"overall_score": 0.75}]


def test_feedback_changes_that_users_later_prompts_whatever_they_ask(memory):
    graph, model = (
        chat("assess", assessors="learning"),
        ScriptedModel(text="Oh.", Adjustment={"instruction": "Be brief."}),
    )
    for line in ("Hello.", "That was too verbose.", "Thanks."):
        graph.run(line, model=model, user="ana", thread="t")
    assert len(asked_for(model, "Adjustment")) == 1
    assert "- Be brief." in seen_by_model("Why is the sky blue?", user="ana")
    assert "Be brief." not in seen_by_model("Why is the sky blue?", user="bo")


def test_examples_are_shown_to_the_model_and_run_as_tests_with_each_left_out(memory):
    examples = [
        {"messages": [{"name": "Bo", "content": {"text": "I love it."}}], "outcome": {"mood": "glad"}},
        {"prompt": "A shop.", "messages": [{"name": "Bo", "text": "It broke."}], "outcome": {"mood": "cross"}},
    ]

    def judge(state, ctx):
        return ctx.model(state["briefing"], schema={"title": "Mood", "type": "object"})

    model = ScriptedModel(Mood={"mood": "glad"})
    tried = run_examples(
        Assessor(name="mood", description="Name the mood.", examples=examples, handler=judge), model=model
    )
    assert [(each.passed, each.result) for each in tried] == [(True, {"mood": "glad"}), (False, {"mood": "glad"})]
    shown = [message["content"] for message in model.requests[0]["messages"]]
    assert shown == [
        "Name the mood.",
        "A shop.\nMessages:\nBo: It broke.",
        '{"mood": "cross"}',
        "Messages:\nBo: I love it.",
    ]
    assert memory.export()["assessments"] == []


def test_the_examples_of_reflection_can_be_met_and_can_be_missed():
    tried = run_examples(
        "reflection",
        model=ScriptedModel(Reflection=reflection(relationships=[("Noor", "Assistant", "dm_interaction")])),
    )
    assert [each.passed for each in tried] == [True, False, False]


def test_a_misspelt_assessor_is_a_problem_with_a_suggestion():
    (problem,) = problems_in("start: a\nnodes:\n  a: {use: assess, with: {assessors: [reflecton]}, next: end}")
    assert problem.line == 3
    assert 'Did you mean "reflection"' in problem.message
    assert one_node("reflect").worst_case(model="openai:any").model_calls == 3
