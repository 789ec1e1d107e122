"""Evals of apps that have several agents: the tools that probes reach, and hand-offs as edges."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.tools import BaseTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send
from langgraph_supervisor import create_supervisor

from cogloom import Graph, GraphError, draw, evaluate, node
from support.apps import chat_model
from support.endpoint import tool_calls

ASKED = [{"input": "Where is P1?", "ground_truth": "Ghent"}]
DELEGATIONS = {
    "track": '{"parcel": "P1"}',
    "transfer_to_tracker": "{}",
    "task": '{"description": "Find P1.", "subagent_type": "tracker"}',
    "ask_tracker": "{}",
}


def track(parcel: str) -> str:
    """Says where a parcel is."""
    return "It is in Ghent."


def delegate(request):
    """Repeats where the parcel is, once that has been said. Until then it tracks the parcel, or has that done."""
    for message in request["messages"]:
        if str(message["content"]).startswith("It is in"):
            return message["content"]
    offered = [tool["function"]["name"] for tool in request["tools"]]
    name = next(name for name in DELEGATIONS if name in offered)
    return tool_calls((f"call-{name}", name, DELEGATIONS[name]))


@pytest.fixture
def model(endpoint):
    endpoint.script(text=delegate)
    return chat_model(endpoint)


def make_tracker(model):
    return create_agent(model, [track], name="tracker")


def one_node(function):
    return StateGraph(MessagesState).add_node("only", function).add_edge(START, "only").compile()


def supervisor(model):
    return create_supervisor([make_tracker(model)], model=model).compile()


def deep_agent(model):
    tracker = {"name": "tracker", "description": "Tracks parcels.", "system_prompt": "Track it.", "tools": [track]}
    return create_deep_agent(model, subagents=[tracker])


def agent_in_a_tool(model):
    tracker = make_tracker(model).with_retry()

    def ask_tracker() -> str:
        """Asks the tracker."""
        return tracker.invoke({"messages": "Find P1."})["messages"][-1].text

    return create_agent(model, [ask_tracker])


def agent_in_a_tools_field(model):
    class AskTracker(BaseTool):
        name: str = "ask_tracker"
        description: str = "Asks the tracker."
        agent: object

        def _run(self) -> str:
            return self.agent.invoke({"messages": "Find P1."})["messages"][-1].text

    return create_agent(model, [AskTracker(agent=make_tracker(model))])


def agent_behind_a_helper(model):
    team = SimpleNamespace(agents={"tracker": make_tracker(model)})

    def ask(name, state):
        return team.agents[name].invoke(state)

    return one_node(lambda state: ask("tracker", state))


def agent_in_a_partial(model):
    return one_node(partial(lambda state, agent: agent.invoke(state), agent=make_tracker(model)))


def agent_in_an_object(model):
    class Desk:
        def __init__(self):
            self.tracker = make_tracker(model)

        def __call__(self, state):
            return self.ask(state)

        def ask(self, state):
            return self.tracker.invoke(state)

    return one_node(Desk())


def agent_in_a_node_of_ours(model):
    tracker = make_tracker(model)

    def ask(state):
        return {"answer": tracker.invoke({"messages": state["input"]})["messages"][-1].text}

    return Graph(start="only", nodes={"only": {"use": node(writes=["answer"])(ask), "next": "end"}})


@pytest.mark.parametrize(
    ("build", "first"),
    [
        (supervisor, "supervisor"),
        (deep_agent, "model"),
        (agent_in_a_tool, "model"),
        (agent_in_a_tools_field, "model"),
        (agent_behind_a_helper, "only"),
        (agent_in_a_partial, "only"),
        (agent_in_an_object, "only"),
        (agent_in_a_node_of_ours, "only"),
    ],
)
def test_a_probe_fakes_the_tool_of_an_inner_agent(model, build, first):
    fake = {"before": first, "use": "fake_tool", "with": {"tool": "track", "result": "It is in Oslo."}}

    made = evaluate(build(model), ASKED, ["contains"], probes=[fake])

    assert made.scenarios[0].output == "It is in Oslo."
    assert made.probes["fake_tool"]["fired"] == 1


@pytest.mark.parametrize(("build", "first"), [(supervisor, "supervisor"), (deep_agent, "model")])
def test_a_probe_fails_the_tool_of_an_inner_agent(model, build, first):
    fail = {"before": first, "use": "fail_tool", "with": {"tool": "track", "error": "The depot is shut."}}

    made = evaluate(build(model), ASKED, ["contains"], probes=[fail])

    assert "The depot is shut." in made.scenarios[0].error


@pytest.mark.parametrize(("build", "first"), [(supervisor, "supervisor"), (deep_agent, "model")])
def test_a_misspelt_tool_is_refused_with_the_inner_agents_as_a_hint(endpoint, model, build, first):
    fake = {"before": first, "use": "fake_tool", "with": {"tool": "trakc", "result": ""}}

    with pytest.raises(GraphError, match=r'no tool "trakc".*"track"'):
        evaluate(build(model), ASKED, ["contains"], probes=[fake])

    assert endpoint.requests == []


def count_edges(made):
    return {(edge["from"], edge["to"]): edge["count"] for edge in made.coverage["edges"]}


def swarm(model, goto="tracker", **declared):
    @tool
    def transfer_to_tracker() -> Command:
        """Hands over to the tracker."""
        return Command(goto=goto, graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_node("desk", create_agent(model, [transfer_to_tracker]), **declared)
    return graph.add_node("tracker", make_tracker(model)).add_edge(START, "desk").compile()


def test_a_supervisors_hand_off_is_an_edge_taken(model):
    edges = count_edges(evaluate(supervisor(model), ASKED, ["contains"]))

    assert edges["supervisor", "tracker"] == 1
    assert edges["supervisor", "end"] == 1


@pytest.mark.parametrize("declared", [{}, {"destinations": ("tracker",)}])
@pytest.mark.parametrize("goto", ["tracker", [Send("tracker", {"messages": "Find P1."})]])
def test_a_hand_off_counts_whether_or_not_it_is_declared(model, goto, declared):
    edges = count_edges(evaluate(swarm(model, goto, **declared), ASKED, ["contains"]))

    assert edges["desk", "tracker"] == 1
    assert not edges.get(("desk", "end"))


def test_a_hand_off_counts_in_an_app_that_is_a_node(model):
    graph = Graph(start="team", nodes={"team": {"use": swarm(model), "next": "end"}})

    edges = count_edges(evaluate(graph, ASKED, ["contains"]))

    assert edges["team/desk", "team/tracker"] == 1


def test_a_hand_off_that_is_not_declared_is_on_the_drawn_path(model):
    (case,) = evaluate(swarm(model), ASKED, ["contains"]).scenarios

    draw(run=case.run_ids[0]).save("path.mmd")

    from_desk_to_tracker = 'n0_n0_exit ==>|"\N{MULTIPLICATION SIGN}1"| n0_n1_entry'
    assert from_desk_to_tracker in Path("path.mmd").read_text()


def test_a_middlewares_jump_is_an_edge_taken(model):
    @before_model(can_jump_to=["end"])
    def refuse(state, runtime):
        return {"jump_to": "end"}

    edges = count_edges(evaluate(create_agent(model, [track], middleware=[refuse]), ASKED, ["contains"]))

    assert edges["refuse.before_model", "end"] == 1
    assert edges["refuse.before_model", "model"] == 0
