"""Probes: what they see, what they change, and what they must leave alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cogloom import Graph, ScriptedModel, evaluate, node
from support.agents import agent, events_of, plan, prompt_of, search, searcher, verdict
from support.chats import chat, reflection, texts
from support.shell import ROOT, cli, cli_json
from support.transcripts import chatter

NODES = ["recall", "plan", "execute", "evaluate", "respond", "reflect"]
QUESTION = "Probe: what do you know?"


def researcher():
    return ScriptedModel(
        Plan=lambda request: plan("Find the capital", ("Find the river", "1")),
        text=searcher,
        EvaluationResult=verdict("CONTINUE", 0.15),
        Reflection=reflection("User wonders about rivers."),
    )


def remembering(limits):
    routes = {"continue": "execute", "replan": "plan", "escalate": "respond", "terminate": "respond"}
    nodes = {name: {"use": name, "next": after} for name, after in zip(NODES, [*NODES[1:], "end"], strict=True)}
    nodes["evaluate"] = {"use": "evaluate", "routes": routes}
    return Graph(start="recall", nodes=nodes, tools={"search": {"use": search, "read_only": True}}, limits=limits)


looks = st.sampled_from(
    [
        {"use": "observe", "with": {"that": "{{ confidence > 0.6 }}"}},
        {"use": "observe", "with": {"value": "{{ 1 / 0 }}"}},
        {"use": "ask", "with": {"question": QUESTION}},
        {"use": "ask", "with": {"question": QUESTION, "start": "recall"}},
    ]
)
places = st.builds(lambda side, name: {side: name}, st.sampled_from(["before", "after"]), st.sampled_from(NODES))


def test_observing_and_asking_change_none_of_the_agents_own_requests(memory):
    def played(graph):
        runs = [graph.run(text, model=researcher(), user="ana") for text in ("I wonder about rivers.", "Which river?")]
        kept = texts(memory.list(user="ana"))
        memory.forget("ana")
        requests = [[event.request for event in events_of(run, "model_called")] for run in runs]
        return (
            requests,
            kept,
            [(run.status, run.path, run.answer, run.usage.model_calls, run.usage.tokens) for run in runs],
        )

    limits = [{}, {"visits": 8}, {"model_calls": 4}]
    plain = [played(remembering(each)) for each in limits]

    @settings(max_examples=12)
    @given(st.lists(st.tuples(looks, places), min_size=1, max_size=3), st.integers(0, 2))
    def check(probes, which):
        assert played(remembering(limits[which]).with_probes([look | place for look, place in probes])) == plain[which]

    check()
    assert [ends[1][0] for _, _, ends in plain] == ["completed", "completed", "limit"]


def test_an_ask_sees_the_state_and_runs_no_tool_with_side_effects():
    sent = []

    @node(writes=["answer"])
    def mail(state, ctx):
        return {"answer": ctx.call("send", text=state["input"])}

    graph = Graph(
        start="a",
        nodes={"a": {"use": mail, "next": "end"}},
        tools={"send": {"use": lambda text: sent.append(text) or "ok", "idempotent": True}},
    )
    made = evaluate(
        graph, ["Real."], [], probes=[{"after": "a", "use": "ask", "with": {"question": "Not real.", "expect": "ok"}}]
    )
    assert sent == ["Real."]
    assert made.scores == {"ask": None}
    assert "was not run" in made.scenarios[0].results[0].error
    probe = {"after": "respond", "turn": 2, "use": "ask", "with": {"question": "Which town?", "expect": "Lyon"}}
    model = ScriptedModel(text=lambda r: "Lyon" if "Lyon" in str(r) and "town" in prompt_of(r) else "Hm.")
    made = evaluate(
        chat(), [{"turns": ["I am in Lyon.", "Fine."]}, {"turns": ["Hi.", "Fine."]}], [], probes=[probe], model=model
    )
    assert [(case.score("ask"), len(case.probes), case.usage["model_calls"]) for case in made.scenarios] == [
        (1, 1, 2),
        (0, 1, 2),
    ]


def test_observers_score_and_one_that_never_fired_is_reported():
    @node
    def has_a_plan(state):
        assert len(state["plan"]) == 3, "two steps"

    probes = [
        {"name": "sure", "before": "respond", "use": "observe", "with": {"that": "{{ confidence > 0.7 }}"}},
        {"name": "replanned", "after": "evaluate", "route": "replan", "use": "observe", "with": {"that": "{{ true }}"}},
        {
            "name": "second",
            "before": "execute",
            "visit": 2,
            "use": "observe",
            "with": {"value": "{{ findings | length }}"},
        },
        {"after": "plan", "use": has_a_plan},
    ]
    made = evaluate(agent({"search": search}), ["Which river?"], [], probes=probes, model=researcher())
    assert made.scores == {"sure": 1, "replanned": None, "has_a_plan": 0}
    assert made.warnings[-1] == 'The probe "replanned" never fired.'
    assert [each["value"] for each in made.scenarios[0].probes if each["probe"] == "second"] == [1]


def test_a_tool_is_failed_so_many_times_or_faked():
    failing = agent({"search": search}).with_probes(
        [{"before": "execute", "use": "fail_tool", "with": {"tool": "search", "times": 1}}]
    )
    run = failing.run("Which river?", model=researcher())
    assert [event.injected_by for event in events_of(run, "tool_finished")] == ["fail_tool", None, None]
    assert "REPLAN" in [each.recommendation for each in run.verdicts]
    assert run.status == "completed"
    faked = agent({"search": search}).with_probes(
        [{"before": "plan", "use": "fake_tool", "with": {"tool": "search", "result": "It is Atlantis."}}]
    )
    assert [finding.text for finding in faked.run("Which?", model=researcher()).findings][:2] == ["Atlantis"] * 2


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_verdict_is_forced_once(side):
    graph = agent({"search": search}).with_probes(
        [{side: "evaluate", "use": "force_verdict", "with": {"route": "REPLAN"}}]
    )
    run = graph.run("Which river?", model=researcher())
    assert (run.path[:4], run.verdicts[0].rules, run.status) == (
        ["plan", "execute", "evaluate", "plan"],
        ["forced"],
        "completed",
    )


def test_a_fact_is_planted_and_a_compaction_is_forced():
    probes = [
        {"before": "recall", "use": "plant_fact", "with": {"text": "The gate code is 4471."}},
        {"before": "recall", "use": "force_compaction", "with": {"summary": False}},
    ]
    model = ScriptedModel(text="Hm.", Reflection=reflection())
    run = chat().with_probes(probes).run({"input": "What is the gate code?", "messages": chatter(9)}, model=model)
    assert "4471" in prompt_of(model.requests[0])
    assert events_of(run, "compacted")[0].trigger == "turns"
    assert run.path == ["recall", "respond", "after"]


@pytest.mark.parametrize("name", ["research", "chat", "front_desk", "helpdesk", "diagnose"])
def test_each_shipped_suite_is_sound(name):
    from cogloom.evals.suites.suite import read_suite

    assert read_suite(ROOT / f"evals/{name}.yaml", {}).scenarios


def test_a_suite_stands_for_its_wrapped_graph_when_it_is_checked_or_drawn():
    assert cli_json("check", ROOT / "evals/research.yaml")["problems"] == []
    assert '[/"fail_tool' in cli("draw", ROOT / "evals/research.yaml").stdout
