"""Nodes of one's own that plan, act and judge through the public context, as in docs/guides/own-loop.md."""

import pytest

from cogloom import Graph, Proposal, ScriptedModel, evaluate, node
from cogloom.loop import Finding, Step, Workspace, finding_of, history, judge, run_steps


@node(writes=["plan"], traits=["plans"])
def planner(state):
    return {"plan": [Step(id="a", goal="Find the city"), Step(id="b", goal="Visit #a", needs=["a"])]}


@node(writes=["findings", "answer"])
async def executor(state, ctx):
    async def carry_out(step, ctx):
        return Finding(text="Lyon" if step.id == "a" else step.goal)

    update = await run_steps(state, ctx, carry_out)
    return update | {"answer": update["findings"][-1].text}


@node(writes=["verdict", "confidence", "contradictions", "progress"], routes="any", traits=["judges"])
def evaluator(state, ctx):
    return judge(state, ctx, Proposal(recommendation="CONTINUE", confidence=0.9))


def graph():
    routes = {"continue": "execute", "replan": "plan", "escalate": "end", "terminate": "end"}
    nodes = {"plan": {"use": planner, "next": "execute"}, "execute": {"use": executor, "next": "evaluate"}}
    return Graph(start="plan", nodes=nodes | {"evaluate": {"use": evaluator, "routes": routes}})


def test_steps_get_the_answers_that_they_need_and_are_recorded():
    run = graph().run("Go")

    assert [(finding.step, finding.goal) for finding in run.findings] == [("a", "Find the city"), ("b", "Visit Lyon")]
    assert [event.step for event in run.events if event.type == "step_started"] == ["a", "b"]
    assert (run.status, run.verdicts[-1].rules) == ("completed", ["plan_exhausted"])


def test_traits_say_what_stands_in_for_a_node_that_is_left_out():
    made = evaluate(
        graph(), [{"input": "Go", "ground_truth": "Visit Lyon"}], ["contains"], without=["plan", "evaluate"]
    )

    changes = {each["without"]: each["scores"]["contains"]["change"] for each in made.ablations}
    assert changes == {"plan": -1, "evaluate": 0}


def test_a_misspelt_trait_is_refused():
    with pytest.raises(ValueError, match='Did you mean "judges"'):
        node(traits=["judge"])


def test_a_tool_that_a_model_calls_wrongly_gives_an_error_to_show_it():
    @node(writes=["result"])
    async def act(state, ctx):
        calls = [("half", "{oops"), ("third", "{}"), ("half", '{"number": "x"}'), ("half", '{"number": 8}')]
        return {"result": [(await ctx.run_tool(*call)).shown() for call in calls]}

    def half(number: int) -> int:
        return number // 2

    only = Graph(start="a", nodes={"a": {"use": act, "next": "end"}}, tools={"half": half}, output="result")
    shown = only.run(model=ScriptedModel()).output

    assert ["not a JSON object" in shown[0], 'no tool "third"' in shown[1], "are wrong" in shown[2]] == [True] * 3
    assert shown[3] == "4"


def test_the_limit_on_replans_holds_for_a_loop_of_ones_own():
    @node(reads=["input"], writes=["plan"])
    async def replanner(state, ctx):
        work = Workspace.of(state)
        goal = await ctx.model([*history(state, ctx), {"role": "user", "content": work.task}])
        return {"plan": [*work.plan, Step(id=str(len(work.plan) + 1), goal=goal)]}

    async def carry_out(step, ctx):
        outcome = await ctx.run_tool("stock", {"product": "lamp"})
        return finding_of(step, "There are none.", [outcome])

    @node(writes=["findings"])
    async def searcher(state, ctx):
        return await run_steps(state, ctx, carry_out)

    routes = {"continue": "execute", "replan": "plan", "escalate": "end", "terminate": "end"}

    @node(writes=["verdict", "confidence", "contradictions", "progress"], routes=list(routes))
    def doubter(state, ctx):
        return judge(state, ctx, Proposal(recommendation="REPLAN", verified=True))

    nodes = {
        "plan": {"use": replanner, "next": "execute"},
        "execute": {"use": searcher, "next": "evaluate"},
        "evaluate": {"use": doubter, "routes": routes},
    }
    graph = Graph(start="plan", tools={"stock": lambda product: 0}, limits={"replans": 1}, nodes=nodes)

    run = graph.run("Find me a lamp.", model=ScriptedModel(text="Look for lamps."))

    assert [verdict.recommendation for verdict in run.verdicts] == ["REPLAN", "ESCALATE"]
    assert run.verdicts[-1].rules == ["replans_spent"]
    assert run.status == "escalated"
    assert run.usage.tool_calls == 2
