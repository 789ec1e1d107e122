"""`blame`: the visit that made a case fail."""

import json
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

import cogloom
from cogloom import Context, Graph, InputError, ScriptedModel, blame, evaluate
from support.agents import agent, plan, prompt_of, search, searcher, step_of, verdict
from support.endpoint import error
from support.shell import cli, cli_json, write

ASKED = [{"id": "a", "input": "Go", "ground_truth": "good"}]


def chain(*names, **keys):
    """Each node is asked its name, and what the one before it said."""
    nodes = {
        name: {"use": "prompt", "with": {"prompt": f"{name} {{{{ answer | default('good') }}}}"}, "next": then}
        for name, then in zip(names, [*names[1:], "end"], strict=True)
    }
    return {"start": names[0], "nodes": nodes, **keys}


def spoiling(node, times=1):
    """Passes on what it is told, but for the first times that it is that node."""
    left = [times]

    def reply(request):
        name, said = prompt_of(request).split()[:2]
        left[0] -= name == node
        return "bad" if name == node and left[0] >= 0 else said

    return reply


@pytest.mark.parametrize("at", range(5))
def test_the_cause_is_the_last_visit_at_which_a_new_sample_rescues_the_case(at):
    model = ScriptedModel(text=spoiling("abcde"[at]))
    made = evaluate(Graph(**chain(*"abcde")), ASKED, ["exact"], model=model)

    found = blame(made)

    cause = found.cases[0]["cause"]
    rescued = cogloom.load_run(cause["run_id"])
    assert (cause["visit"], cause["intervention"], cause["effect"]) == (at + 1, "resample", 1)
    assert found.nodes == {"abcde"[at]: 1}
    assert 0.4 < cause["interval"][0] < 1
    assert (rescued.answer, rescued.fork_of.run_id) == ("good", made.scenarios[0].run_ids[0])
    assert found.usage["model_calls"] == len(model.requests) - 5 <= 50


def test_where_nothing_rescues_a_case_it_says_so_and_a_stronger_model_may():
    made = evaluate(Graph(**chain(*"abc")), ASKED, ["exact"], model=ScriptedModel(text=spoiling("b", 10**6)))

    alone, helped = blame(made), blame(made, with_model=ScriptedModel(text=spoiling("none")))

    assert alone.cases[0]["cause"] is None
    assert "Nothing rescued it" in str(alone)
    assert (helped.cases[0]["cause"]["node"], helped.cases[0]["cause"]["intervention"]) == ("b", "model")


def test_the_command_suggests_a_stronger_model_where_nothing_rescues_a_case(endpoint):
    endpoint.script(text=spoiling("a", 10**6))
    write("graph.yaml", json.dumps(chain("a")))
    write("suite.yaml", "graph: graph.yaml\nscenarios: [{input: Go, ground_truth: good}]\nevaluators: [exact]")
    cli_json("eval", "suite.yaml")

    assert "--with-model" in cli("blame", "last").stdout


def test_a_model_at_temperature_0_is_made_to_sample(endpoint):
    endpoint.script(text=lambda request: "good" if request["temperature"] else "bad")
    model = {"model": "openai:m", "request": {"temperature": 0}}

    assert blame(evaluate(Graph(**chain("a")), ASKED, ["exact"], model=model)).nodes == {"a": 1}


@pytest.mark.parametrize("faulty", "bc")
def test_of_two_branches_it_names_the_one_at_fault_even_in_a_subgraph(faulty):
    nodes = {name: {"use": "prompt", "with": {"prompt": f"{name} good", "into": name}, "next": "j"} for name in "bc"}
    nodes["j"] = {"use": "set", "with": {"values": {"answer": "{{ b if b == c else 'bad' }}"}}, "next": "end"}
    inner = Graph(start=["b", "c"], nodes=nodes, state={name: {"type": "string"} for name in "bc"})
    outer = chain("a", "s")
    outer["nodes"]["s"] = {"use": inner, "next": "end"}

    found = blame(evaluate(Graph(**outer), ASKED, ["exact"], model=ScriptedModel(text=spoiling(faulty))))

    assert found.nodes == {f"s/{faulty}": 1}


@pytest.mark.parametrize(
    ("faulty", "blamed"), [("ask 1", "do"), ("one 1", "do/expert/one"), ("two 2", "do/expert/two"), ("reply", "do")]
)
def test_a_slip_before_in_or_after_the_calls_of_sub_agents_is_put_where_it_was_made(faulty, blamed):
    slips = [faulty]

    def say(place, text):
        return "bad" if (place in slips and slips.pop()) or "bad" in text else text

    def reply(request):
        if not request.get("tools"):
            node, _, task = prompt_of(request).partition(" ")
            return say(f"{node} {task[-1]}", task)
        reports = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if len(reports) < 2:
            return ScriptedModel.call("expert", task=say(f"ask {len(reports) + 1}", f"good {len(reports) + 1}"))
        return say("reply", " ".join(reports))

    expert = chain("one", "two")
    expert["nodes"]["one"]["with"]["prompt"] = "one {{ input }}"
    nodes = {"do": {"use": "respond", "with": {"rounds": 3}, "next": "end"}}
    graph = Graph(start="do", nodes=nodes, tools={"expert": {"use": Graph(**expert)}})

    assert blame(evaluate(graph, ASKED, ["contains"], model=ScriptedModel(text=reply))).nodes == {blamed: 1}


def researcher(recommend):
    def text(request):
        return searcher(request) if step_of(request) or request.get("tools") else prompt_of(request)

    return ScriptedModel(Plan=plan("capital", ("river", "1")), text=text, EvaluationResult=recommend)


RIVER = [{"input": "Which?", "ground_truth": "Zeppo"}]
TOOLS = {"search": {"use": search, "read_only": True}}


def test_a_verdict_that_always_stops_too_soon_is_rescued_by_another_route_and_has_regret():
    found = blame(evaluate(agent(TOOLS), RIVER, ["contains"], model=researcher(verdict("TERMINATE", 0.3))))

    (case,) = found.cases
    assert [case["cause"][key] for key in ("visit", "intervention", "route")] == [3, "route", "continue"]
    assert [(each["visit"], each["route"], each["regret"]) for each in case["regrets"]] == [(3, "terminate", 1)]
    assert "1 of 1 failures begin in evaluate." in str(found)


def test_a_failed_call_is_made_again():
    nodes = {"find": {"use": "call", "with": {"tool": "search", "arguments": {"query": "river"}}, "next": "end"}}
    fail = {"before": "find", "use": "fail_tool", "with": {"tool": "search", "times": 1}}
    made = evaluate(Graph(start="find", nodes=nodes, tools=TOOLS, output="result"), RIVER, ["contains"], probes=[fail])

    assert blame(made).cases[0]["cause"]["intervention"] == "retry"


def paying(pay, **keys):
    """Pays a deposit, and then what the model says."""
    nodes = {
        "deposit": {"use": "call", "with": {"tool": "pay", "arguments": {"what": "deposit"}}, "next": "a"},
        **chain("a")["nodes"],
        "pay": {"use": "call", "with": {"tool": "pay", "arguments": {"what": "{{ answer }}"}}, "next": "end"},
    }
    nodes["a"]["next"] = "pay"
    return Graph(start="deposit", nodes=nodes, tools={"pay": {"use": pay, **keys}})


def test_without_a_fixture_no_side_effect_is_made():
    paid = []
    made = evaluate(paying(lambda what: paid.append(what)), ASKED, ["exact"], model=ScriptedModel(text=spoiling("a")))

    (case,) = blame(made).cases

    assert paid == ["deposit", "bad"]
    assert case["cause"] is None
    assert 'pay({"what": "good"}) is an action with no recorded result' in case["reason"]


def test_with_a_fixture_the_state_is_rebuilt_up_to_the_fork_and_approvals_are_given_again():
    def pay(what: str, ctx: Context):
        ctx.fixture.append(what)

    def settled(fixture):
        return fixture == ["deposit", "good"]

    scenarios = [ASKED[0] | {"turns": [{"approve": True}] * 2}]
    graph, model = paying(pay, approval="required"), ScriptedModel(text=spoiling("a"))

    assert blame(evaluate(graph, scenarios, [settled], fixture=list, model=model)).nodes == {"a": 1}


def test_a_fault_in_an_earlier_turn_is_found_and_the_later_turns_are_played_again():
    replies = ["one", "wrong"]

    def reply(request):
        said = [each["content"] for each in request["messages"] if each["role"] == "assistant"]
        return replies.pop(0) if replies else "two" if len(said) == 1 else " ".join(said) or "one"

    graph = Graph(start="say", nodes={"say": {"use": "respond", "next": "end"}})
    scenarios = [{"turns": ["First?", "Second?", "All?"], "ground_truth": "one two"}]

    cause = blame(evaluate(graph, scenarios, ["exact"], model=ScriptedModel(text=reply))).cases[0]["cause"]

    assert (cause["turn"], cause["visit"]) == (2, 1)


def test_the_command_uses_the_evals_model_keeps_to_its_budget_and_goes_on(endpoint):
    endpoint.script(text=spoiling("b"))
    write("graph.yaml", json.dumps(chain(*"abc")))
    write("suite.yaml", "graph: graph.yaml\nscenarios: [{id: a, input: Go, ground_truth: good}]\nevaluators: [exact]")
    cli_json("eval", "suite.yaml", "--model", "openai:chosen")

    first = cli("blame", "last", "--budget", "5")
    calls = len(endpoint.requests)
    second, third = cli_json("blame", "last"), cli_json("blame", "last")

    assert "At most 5 model calls" in first.stderr
    assert "budget ran out" in first.stdout
    assert calls == 3 + 5
    assert "--with-model" not in first.stdout
    assert (second["nodes"], third["cases"], third["usage"]["model_calls"]) == ({"b": 1}, second["cases"], 0)
    assert {request["model"] for request in endpoint.requests} == {"chosen"}
    assert len(cli_json("runs", "list")["runs"]) == 0
    Path("graph.yaml").write_text(json.dumps(chain(*"abc")).replace("a {{", "a  {{"))
    assert "has changed" in blame("last").warnings[0]
    with pytest.raises(InputError, match='no case "b"'):
        blame("last", case="b")


def test_a_langgraph_nodes_own_tools_do_not_act_and_its_calls_count():
    sent = []
    send = tool("send", description="Sends.")(lambda to: sent.append(to))

    def work(state):
        return {"messages": [FakeListChatModel(responses=["bad"]).invoke("Go"), send.invoke({"to": "ana"}) or "bad"]}

    app = StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile()
    made = evaluate(Graph(start="a", nodes={"a": {"use": app, "next": "end"}}), ASKED, ["exact"])

    found = blame(made, budget=2)

    assert sent == ["ana"]
    assert 0 < found.usage["model_calls"] <= 2
    assert found.cases[0]["cause"] is None


def test_a_tool_that_the_eval_never_called_acts_only_if_it_reads_the_fixture():
    sent = []

    def note(ctx: Context):
        ctx.fixture.append("noted")

    nodes = {name: {"use": "call", "with": {"tool": name}, "next": "end"} for name in ("email", "note")}
    nodes["sort"] = {"use": "classify", "routes": {"drop": "end", "email": "email", "note": "note"}}
    graph = Graph(start="sort", nodes=nodes, tools={"email": {"use": lambda: sent.append(1)}, "note": {"use": note}})

    def noted(fixture):
        return fixture == ["noted"]

    found = blame(evaluate(graph, ASKED, [noted], fixture=list, model=ScriptedModel(Route={"route": "drop"})))

    assert (sent, found.cases[0]["cause"]["route"]) == ([], "note")


def test_an_outage_is_named_and_not_kept_and_a_changed_evaluator_is_refused(endpoint):
    write("graph.json", json.dumps(chain("a")))
    suite = {"graph": "graph.json", "scenarios": ASKED, "evaluators": ["exact"]}
    endpoint.script(text="bad")
    cli("eval", write("suite.json", json.dumps(suite)))

    endpoint.script(text=error(400, "No credit."))
    during = cli_json("blame", "last")
    endpoint.script(text="good")
    after = cli_json("blame", "last")
    write("suite.json", json.dumps(suite | {"evaluators": ["contains"]}))

    assert "No credit" in during["cases"][0]["reason"]
    assert after["nodes"] == {"a": 1}
    assert "--resume" in cli("blame", "last").stderr
