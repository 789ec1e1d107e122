"""`cogloom.evaluate`: the runner, evaluators, statistics and gates."""

import asyncio
import math
import random
import re
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

from cogloom import Context, InputError, ModelError, ScriptedModel, evaluate, node
from cogloom.evals.reports.statistics import interval, paired
from support.agents import agent, echo, one_node, plan, prompt_of, search, searcher, verdict
from support.chats import chat, home, reflection
from support.endpoint import completion, tool_calls


@node(writes=["answer"])
async def parrot(state, ctx):
    if state["input"] == "hang":
        await asyncio.sleep(600)
    assert state["input"] != "crash", "as asked"
    return {"answer": ctx.tool_context.get("say", state["input"])}


PARROT = one_node(parrot)


def asked(*pairs):
    return [{"id": str(n), "input": text, "ground_truth": truth} for n, (text, truth) in enumerate(pairs)]


def test_each_scenario_meets_each_evaluator_and_a_score_is_the_plain_mean():
    class Length:
        higher_is_better = False

        def evaluate(self, input, output, ground_truth=None):
            return {"score": len(output) / 10, "reason": f"for {input}"}

    def is_loud(output, mark="!"):
        return output.endswith(mark)

    scenarios = [
        {"input": "a", "ground_truth": "usual"},
        {"input": "b", "tool_context": {"say": "own?"}},
        {"input": "c", "tool_context": {}},
    ]
    made = evaluate(PARROT, scenarios, [Length, {"use": is_loud, "with": {"mark": "?"}}, "exact"], {"say": "usual"})
    assert [case.output for case in made.scenarios] == ["usual", "own?", "c"]
    assert made.scores == pytest.approx({"Length": 1 / 3, "is_loud": 1 / 3, "exact": 1})
    assert made.scenarios[0].results[0].reason == "for a"
    assert made.evaluators["Length"]["higher_is_better"] is False
    assert (made.evaluators["exact"]["scored"], made.evaluators["exact"]["unscored"]) == (1, 2)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"graph": 7}, "int is not a graph"),
        ({"scenarios": []}, "no scenarios"),
        ({"evaluators": []}, "no evaluators"),
        ({"evaluators": [int]}, "not an evaluator"),
        ({"evaluators": ["containz"]}, 'Did you mean "contains"'),
        ({"evaluators": [{"use": "path", "with": {"inorder": []}}]}, 'Did you mean "in_order"'),
        ({"scenarios": ["a", {"input": "b", "ground_truht": "c"}]}, 'Scenario 2: no key "ground_truht"'),
        ({"scenarios": [{"input": "b", "expect": {"pth": ["a"]}}]}, 'Did you mean "path"'),
        ({"gate": {"exatc": {"min": 1}}}, 'Did you mean "exact"'),
        ({"probes": [{"before": "onyl", "use": "observe"}]}, 'Did you mean "only"'),
        ({"scenarios": ["a"]}, "no scenario has a ground truth"),
        ({"evaluators": [{"use": "path", "with": {"excludes": "onyl"}}]}, 'Did you mean "only"'),
        ({"without": "nobody"}, 'no node "nobody"'),
        ({"baseline": "gone.json"}, "no file"),
    ],
)
def test_a_mistake_is_an_error_before_any_model_call(changes, words):
    model = ScriptedModel(text="a")
    with pytest.raises(InputError, match=re.escape(words)):
        evaluate(
            **{"graph": one_node("respond"), "scenarios": asked(("a", "a")), "evaluators": ["exact"]} | changes,
            model=model,
        )
    assert model.requests == []


def test_a_case_that_crashes_or_hangs_costs_only_itself_and_is_no_zero():
    made = evaluate(PARROT, asked(("a", "a"), ("crash", "x"), ("hang", "x")), ["exact"], timeout=3)
    assert (made.scores, [case.score("exact") for case in made.scenarios]) == ({"exact": 1}, [1, None, None])
    assert made.scenarios[2].path == ["only"]
    assert made.passed is False
    assert "as asked" in made.scenarios[1].error
    assert "longer than 3 s" in made.scenarios[2].error


@pytest.mark.parametrize(
    "reply", [ModelError("down"), "I would rather not.", '{"reason": "", "score": NaN}', {"reason": "", "score": 7}]
)
def test_a_judge_that_fails_leaves_the_case_unscored_and_one_in_ten_fails_a_gate(reply):
    judge = ScriptedModel(
        Judgement=lambda request: {"reason": "Good.", "score": 1} if "q0" in prompt_of(request) else reply
    )
    made = evaluate(
        PARROT, asked(*((f"q{n}", "x") for n in range(10))), ["judge"], judge=judge, gate={"judge": {"min": 0.5}}
    )
    assert made.scores == {"judge": 1}
    assert made.passed is False
    assert made.gates[0]["reason"] == "only 1 of 10 scored"


@pytest.mark.parametrize("score", [math.nan, 7, -0.1, "1"])
def test_ones_own_score_outside_0_to_1_is_no_score(score):
    assert evaluate(PARROT, ["a"], [{"name": "mine", "use": lambda output: score}]).scores == {"mine": None}


def test_the_judge_is_not_replaced_with_the_model_and_sees_what_it_should():
    model = ScriptedModel(Plan=plan("Find the river"), text=searcher, EvaluationResult=verdict("TERMINATE", 0.3))
    judge = ScriptedModel(Judgement={"reason": "Fine.", "score": 0.5})
    evaluators = [{"use": "judge", "with": {"instructions": "Is it polite?"}}, "answer_relevancy", "faithfulness"]
    made = evaluate(agent({"search": search}), asked(("Which river?", "Zeppo")), evaluators, model=model, judge=judge)
    assert (list(made.scores.values()), made.usage["model_calls"]) == ([0.5] * 3, len(model.requests))
    assert made.warnings == ["In 1 of 1 cases the tokens are estimates, since the model gave no count."]
    own, relevancy, faithful = (str(request["messages"]) for request in judge.requests)
    assert "Is it polite?" in own
    assert "ground_truth" not in relevancy
    assert "through Marxburg" in faithful


@pytest.mark.parametrize(
    ("output", "truth", "is_right"),
    [
        ("It was the Zeppo, of course.", "Zeppo", True),
        ("There are three, costing $1,000.", ["4", "1000"], True),
        ("Yes.", "Y", True),
        ("cafe muller", "Café Müller", True),
        ("Paris, Lyon, Nice or Lille", "Lyon", False),
        ("It is Lyon or Nice.", "Lyon", False),
        ("It is not Lyon.", "Lyon", False),
        ("Building 17", "Building 7", False),
        ("a good question", "A", False),
        ("-5", "5", False),
        ("The limit is 50MB, so split or compress the file.", "50 MB", True),
        ("It's 30 days or so.", "30 days", True),
        ("Paris, Lyon, Marseille, Nice", "Paris", False),
        ("Vitamin C", "Vitamin A", False),
        ("A good guess is B.", "A", False),
        ("The answer is A.", "A", True),
        ("Version 1.10", "1.1", False),
        ("It costs $2.50.", "2.5", True),
    ],
)
def test_a_right_answer_in_other_words_passes_and_a_list_of_guesses_does_not(output, truth, is_right):
    assert evaluate(PARROT, asked((output, truth)), ["contains"]).scores["contains"] == is_right


def test_the_other_evaluators_of_the_answer():
    evaluators = ["exact", "f1", "similarity", {"use": "regex", "with": {"pattern": r"^The \w+"}}]
    near, far = evaluate(
        PARROT, asked(("The red bicycle", "a red bike"), ("Tax law", "a red bike")), evaluators
    ).scenarios
    assert [near.score(name) for name in ("exact", "f1", "regex")] == [0, 0.5, 1]
    assert near.score("similarity") > 0.7
    assert far.score("similarity") < 0.3
    assert far.score("regex") == 0


def test_evaluators_of_the_graph_take_each_scenarios_own_expectations_and_coverage_counts_edges():
    model = ScriptedModel(Plan=plan("Find the river"), text=searcher, EvaluationResult=verdict("TERMINATE", 0.3))
    met = {"path": ["plan", "respond"], "verdicts": {"exact": ["terminate"]}, "cost": {"max_model_calls": 5}}
    met["tool_calls"] = [{"tool": "search", "arguments": {"query": "Find the river"}}]
    missed = {
        "path": {"excludes": "plan"},
        "verdicts": ["replan"],
        "cost": {"max_tokens": 5},
        "tool_calls": {"exact": []},
    }
    made = evaluate(
        agent({"search": search}),
        [{"input": "a", "expect": met}, {"input": "b", "expect": missed}, "c"],
        [],
        model=model,
    )
    assert [{result.score for result in case.results} for case in made.scenarios] == [{1}, {0}, {None}]
    assert made.evaluators["path"]["unscored"] == 0
    never = [edge["route"] for edge in made.coverage["edges"] if not edge["count"]]
    assert (made.coverage["covered"], never) == (4, ["continue", "replan", "escalate"])


def test_turns_script_answers_and_approvals_and_nothing_is_approved_by_itself():
    @node(writes=["answer"])
    def work(state, ctx: Context):
        return {"answer": f"{len(state['messages'])} {ctx.ask('Which?')} {ctx.call('send', to='a')}"}

    graph = one_node(work, tools={"send": {"use": lambda to: f"sent {to}", "approval": "required"}})
    scenarios = [
        {"turns": ["One", {"approve": True}, "Two", {"answer": "Red"}, {"edit": {"to": "b"}}]},
        {"input": "Alone"},
    ]
    both, alone = evaluate(graph, scenarios, [{"use": "tool_calls", "with": {"includes": "send"}}]).scenarios
    assert (both.output, alone.status, alone.tool_calls) == ("3 Red sent b", "waiting", [])


def test_each_case_has_its_own_memory_and_the_users_is_untouched(memory):
    memory.add("User lives in Oslo.")
    model = ScriptedModel(
        text=prompt_of, Reflection=lambda r: reflection(*["User lives in Lyon."] * ("Lyon." in prompt_of(r)))
    )
    scenarios = [{"turns": ["I live in Lyon.", {"input": "Where do I live?", "new_thread": True}]}, "Where do I live?"]
    before = memory.export()
    told, untold = evaluate(
        chat(), scenarios, [{"use": "regex", "with": {"pattern": "Lyon"}}], model=model, concurrency=1
    ).scenarios
    assert "User lives in Lyon." in told.output
    assert untold.output == "Where do I live?"
    assert memory.export() == before


def test_a_graph_that_does_not_remember_makes_no_memory():
    evaluate(PARROT, asked(("a", "a")), ["f1"])
    assert not (home() / "chroma").exists()


def test_repeats_give_pass_at_k_and_do_not_narrow_the_interval_of_identical_tries():
    once, often = (evaluate(PARROT, asked(("a", "a"), ("b", "x"), ("c", "c")), ["exact"], repeats=n) for n in (1, 20))
    assert once.evaluators["exact"]["interval"] == often.evaluators["exact"]["interval"] == (0.2077, 0.9385)
    flaky = ScriptedModel(text=["a", "x", "a", "a"])
    figures = evaluate(
        one_node("respond"), asked(("1", "a"), ("2", "a")), ["exact"], repeats=2, model=flaky, concurrency=1
    ).evaluators
    assert (figures["exact"]["pass_at_k"], figures["exact"]["pass_hat_k"]) == (1, 0.5)


def test_intervals_cover_the_truth_and_noise_is_seldom_called_a_change():
    dice, covered, alarms = random.Random(1), 0, 0
    for _ in range(400):
        chances = [dice.betavariate(1.4, 0.6) for _ in range(25)]
        first, second = (
            {str(n): [float(dice.random() < p) for _ in range(3)] for n, p in enumerate(chances)} for _ in range(2)
        )
        low, high = interval(list(first.values()))
        covered, alarms = covered + (low <= 0.7 <= high), alarms + (not paired(first, second)["is_noise"])
    assert covered / 400 > 0.91
    assert alarms / 400 < 0.07


@pytest.mark.parametrize(
    ("wrong", "verdict", "words"), [(0, "noise", None), (1, "noise", "inconclusive"), (12, "worse", "it dropped")]
)
def test_a_baseline_is_paired_by_scenario_and_an_inconclusive_drop_fails(wrong, verdict, words):
    scenarios = asked(*((f"q{n}", f"q{n}") for n in range(30)))
    before = evaluate(PARROT, scenarios, ["exact"])
    changed = [each | {"tool_context": {"say": "no"}} for each in scenarios[:wrong]] + scenarios[wrong:]
    made = evaluate(PARROT, changed[::-1], ["exact"], baseline=before.eval_id, gate={"exact": {"max_drop": 0.05}})
    assert (made.baseline["exact"]["verdict"], made.baseline["exact"]["pairs"], made.passed) == (verdict, 30, not words)
    assert (made.gates[0]["reason"] or "").startswith(words or "")


def test_without_evaluate_the_whole_plan_runs_once_and_the_change_is_paired():
    model = ScriptedModel(Plan=plan("A", ("B", "1")), text=echo, EvaluationResult=verdict("CONTINUE", 0.2))
    steps = {"name": "steps", "use": "path", "with": {"exact": ["plan", *["execute", "evaluate"] * 2, "respond"]}}
    made = evaluate(agent(asks=True), list("abcdef"), [steps], model=model, without=["evaluate", "plan"])
    unjudged, unplanned = made.ablations
    assert unjudged["scores"]["steps"]["change"] == 0
    assert unjudged["model_calls"]["change"] == -2
    assert unjudged["tokens"]["is_noise"] is False
    assert (unplanned["scores"]["steps"]["verdict"], unplanned["model_calls"]["change"]) == ("worse", -3)
    with pytest.raises(InputError, match="escalate=answered"):
        evaluate(agent(asks=True), ["a"], [steps], model=model, without="escalate")


def test_a_langchain_agent_is_evaluated_unchanged(endpoint, monkeypatch):
    endpoint.script(
        text=lambda r: (
            "The Zeppo." if r["messages"][-1]["role"] == "tool" else tool_calls(("c", "search", '{"query": "river"}'))
        )
    )
    graph = create_agent(ChatOpenAI(model="m", base_url=endpoint.url, api_key="none"), [search])
    expect = {
        "path": {"exact": ["model", "tools", "model"]},
        "tool_calls": [{"tool": "search", "arguments": {"query": "river"}}],
    }
    made = evaluate(graph, [{"input": "Which river?", "ground_truth": "Zeppo", "expect": expect}], ["contains"])
    assert (made.scores, made.usage["model_calls"]) == ({"contains": 1, "path": 1, "tool_calls": 1}, 2)
    assert {(e["from"], e["to"]) for e in made.coverage["edges"] if e["count"]} == {
        ("model", "tools"),
        ("tools", "model"),
        ("model", "end"),
    }


def test_any_langgraph_graph_has_its_path_and_coverage():
    graph = StateGraph(TypedDict("S", {"question": str, "answer": str}))
    for name in ("sort", "short", "long"):
        graph.add_node(name, lambda state, name=name: {"answer": name})
    graph.set_entry_point("sort").add_conditional_edges(
        "sort", lambda s: "long" if len(s["question"]) > 9 else "short", ["short", "long"]
    )
    made = evaluate(graph.compile(), asked(("Hi", "short")), ["exact"])
    assert made.scores == {"exact": 1}
    assert made.scenarios[0].path == ["sort", "short"]
    assert made.coverage["covered"] == 2
    assert made.coverage["total"] == 4


@pytest.mark.parametrize(
    ("output", "truth"),
    [("x > 5", "x < 5"), ("-$5", "$5"), (".5", "5"), ("$5", "€5"), ("Plan", "Plan A"), ("दिन", "दान")],
)
def test_answers_that_differ_in_a_sign_are_not_exact(output, truth):
    assert evaluate(PARROT, asked((output, truth)), ["exact"]).scores == {"exact": 0}


def test_a_case_cannot_change_the_next_ones_tool_context():
    @node(writes=["answer"])
    def shop(state, ctx):
        ctx.tool_context["cart"].append("lamp")
        return {"answer": str(len(ctx.tool_context["cart"]))}

    assert evaluate(one_node(shop), asked(("a", "1"), ("b", "1")), ["exact"], {"cart": []}).scores == {"exact": 1}


def test_a_baseline_that_shares_few_scenarios_is_inconclusive():
    scenarios = asked(*((f"q{n}", f"q{n}") for n in range(10)))
    before = evaluate(PARROT, scenarios[:2], ["exact"])
    made = evaluate(PARROT, scenarios, ["exact"], baseline=before, gate={"exact": {"max_drop": 0}})
    assert made.gates[0]["reason"].startswith("inconclusive: 2 of 10")


def test_an_evaluator_that_was_made_with_another_number_scores_again():
    def shorter_than(length):
        return lambda output: len(output) < length

    first = evaluate(PARROT, ["four"], [shorter_than(9)])
    assert list(evaluate(PARROT, ["four"], [shorter_than(2)], resume=first.eval_id).scores.values()) == [0]


def test_a_prompt_that_the_server_silently_cut_is_flagged(endpoint):
    endpoint.script(text=completion("a", usage=(2048, 1)))
    made = evaluate(one_node("respond"), asked(("word " * 8000, "a"), ("word " * 1600, "a")), ["exact"])
    assert [case.truncated for case in made.scenarios] == [True, False]
    assert "truncated" in made.warnings[0]


def test_a_langchain_agents_approvals_are_scripted(endpoint):
    endpoint.script(
        text=lambda r: "Done." if r["messages"][-1]["role"] == "tool" else tool_calls(("c", "search", '{"query": "x"}'))
    )
    model, asking = (
        ChatOpenAI(model="m", base_url=endpoint.url, api_key="none"),
        HumanInTheLoopMiddleware({"search": True}),
    )
    graph = create_agent(model, [search], middleware=[asking], checkpointer=InMemorySaver())
    scenarios = [{"turns": ["Go.", {decision: True}]} for decision in ("approve", "reject")]
    made = evaluate(graph, scenarios, [{"use": "tool_calls", "with": {"includes": "search"}}])
    assert [(case.output, case.score("tool_calls")) for case in made.scenarios] == [("Done.", 1), ("Done.", 0)]
