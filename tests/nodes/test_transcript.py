"""One transcript: what each node is shown, what a thread keeps, and that requests only ever grow at their end."""

import asyncio
import json
from itertools import pairwise

from cogloom import Graph, ScriptedModel, ToolError
from support.agents import agent, allowing_actions, plan, standard_agent, text_of, verdict
from support.endpoint import tool_calls

call = ScriptedModel.call
DONE = verdict("TERMINATE", 0.3)


def events_from(graph, **options):
    async def collect():
        return [event async for event in graph.astream("Go.", **options)]

    return asyncio.run(collect())


def asking(question):
    return verdict("ESCALATE") | {"question": question}


def test_a_question_and_its_whole_answer_reach_every_node_and_the_next_turn():
    question = "Two trains fit:\n1. via Leeds\n2. via York\nWhich one?"
    plans = [plan("Find trains."), plan(("Book it.", "person1")), plan()]
    text = ["Two fit.", "Booked.", "It is booked.", "Bye."]
    model = ScriptedModel(Plan=plans, text=text, EvaluationResult=[asking(question), DONE])
    graph = agent(asks=True)
    waiting = graph.run("Book my train.", model=model, thread="t")
    asked_before = len(model.requests)

    graph.resume(waiting.run_id, answer="2, but after the 15th.", model=model)
    graph.run("Thanks.", model=model, thread="t")

    later = model.requests[asked_before:]
    assert len(later) == 6
    assert all("via York" in text_of(request) and "after the 15th" in text_of(request) for request in later)


def test_respond_reads_calls_in_their_order_with_failures_and_reports():
    def hire(firm: str) -> str:
        raise ToolError({"Ace": "Ace has a van from Monday.", "Bolt": "Bolt is shut."}[firm])

    text = [call("hire", firm="Ace"), call("hire", firm="Bolt"), "None today.", "No van."]
    model = ScriptedModel(Plan=plan("Hire a van."), text=text, EvaluationResult=asking("Wait?"))

    agent({"hire": hire}).run("Hire a van today.", model=model)

    seen = text_of(model.requests[-1])
    assert seen.index("from Monday") < seen.index("is shut") < seen.index("None today.")


def test_a_replan_runs_the_tests_again_after_an_edit():
    ran = []
    tools = {"test": lambda: ran.append("test") or "1 failed", "edit": lambda text: ran.append("edit") or "edited"}
    plans = [plan("Round the price.", ("Run the tests.", "1")), plan("Use decimals.", ("Run the tests.", "1"))]
    text = [call("edit", text="a"), "Edited.", call("test"), "Failed.", call("edit", text="b"), "Edited."]
    failing = verdict("REPLAN") | {"missing": ["A fix that passes"]}
    verdicts = allowing_actions([verdict("CONTINUE"), failing, verdict("CONTINUE"), DONE])
    model = ScriptedModel(Plan=plans, text=[*text, call("test"), "Passed.", "Done."], EvaluationResult=verdicts)

    agent(tools, acts=["edit"]).run("Fix the price.", model=model)

    assert ran == ["edit", "test", "edit", "test"]


def test_a_plan_may_be_empty():
    run = agent().run("Thanks, bye.", model=ScriptedModel(Plan=plan(), text="Bye!"))

    assert (run.answer, run.usage.model_calls) == ("Bye!", 2)


def test_the_executor_can_ask_for_a_plan_which_is_streamed_as_a_list():
    text = [call("request_plan", reason="Two parts."), "A.", "B.", "Both."]
    model = ScriptedModel(Plan=plan("a", ("b", "1")), text=text, EvaluationResult=[verdict("CONTINUE"), DONE])

    events = events_from(standard_agent(limits={"replans": 0}), model=model)

    assert [[step["state"] for step in event.steps] for event in events if event.type == "plan"] == [
        ["pending", "pending"],
        ["running", "pending"],
        ["done", "pending"],
        ["done", "running"],
        ["done", "done"],
    ]
    assert events[-1].answer == "Both."


def test_text_streams_until_an_action_is_proposed(endpoint):
    def streamed(*replies):
        endpoint.script(text=list(replies), EvaluationResult=allowing_actions(DONE))
        events = events_from(standard_agent({"pay": lambda: "paid"}))
        return "".join(event.text for event in events if event.type == "text"), events[-1].answer

    assert streamed("Hello there.") == ("Hello there.", "Hello there.")
    assert streamed(tool_calls(("1", "pay", "{}")), "It is paid.") == ("", "It is paid.")


def test_each_of_the_executors_requests_begins_with_the_one_before_it_across_verdicts_and_turns():
    tools = {"look": {"use": lambda: {"owed": 40}, "read_only": True}, "pay": lambda euros: "paid"}
    noted = call("look").model_copy(update={"text": "Let me see."})
    text = [noted, call("pay", euros=41), "Pay 40?", call("pay", euros=40), "Paid.", "Bye."]
    verdicts = [verdict("REPLAN"), DONE, verdict("CONTINUE"), DONE]
    model = ScriptedModel(text=text, EvaluationResult=verdicts, Plan=plan())
    graph = standard_agent(tools, instructions="Be exact.")

    for said in ("Pay what I owe.", "Yes.", "Thanks."):
        graph.run(said, model=model, thread="t")

    requests = [request for request in model.requests if "tools" in request]
    assert len(requests) == 6
    for before, after in pairwise(requests):
        assert after["tools"] == before["tools"]
        assert after["messages"][: len(before["messages"])] == before["messages"]


def test_what_is_recalled_comes_after_the_thread(memory):
    memory.add("Ana lives in Ghent.", user="ana")
    nodes = {
        "recall": {"use": "recall", "next": "execute"},
        "execute": {"use": "execute", "next": "respond"},
        "respond": {"use": "respond", "next": "end"},
    }
    graph = Graph(start="recall", nodes=nodes)
    model = ScriptedModel(text="Hello.")

    for said in ("Hi.", "Where does Ana live?"):
        graph.run(said, model=model, thread="t", user="ana")

    *earlier, last = model.requests[-1]["messages"]
    assert "Ghent" in last["content"]
    assert "Ghent" not in json.dumps(earlier)


def test_the_graphs_instructions_come_before_a_nodes_own():
    model = ScriptedModel(text="Hello.")
    nodes = {"respond": {"use": "respond", "with": {"instructions": "Be brief."}, "next": "end"}}

    Graph(start="respond", nodes=nodes, instructions="You sell {{ 'lamps' }}.").run("Hi.", model=model)

    assert model.requests[0]["messages"][0]["content"].endswith("You sell lamps.\n\nBe brief.")


def test_plain_respond_gets_the_same_help_for_a_small_model_as_execute():
    def requests_of(graph):
        model = ScriptedModel(text=[call("look"), "It is 40."])
        graph.run("What does Alder owe?", model={"use": model, "profile": "small"})
        return model.requests

    tools = {"look": {"use": lambda: 40, "read_only": True}, "pay": lambda: "paid"}
    plain = Graph(start="r", nodes={"r": {"use": "respond", "with": {"rounds": 6}, "next": "end"}}, tools=tools)

    assert requests_of(plain) == requests_of(standard_agent(tools))


def test_the_executors_own_results_are_cut_too_once_they_pass_the_budget():
    tools = {"page": {"use": lambda number: f"{number} " + "word " * 30_000, "read_only": True}}
    model = ScriptedModel(text=[*(call("page", number=number) for number in range(4)), "Read."])

    standard_agent(tools, execute={"max_result_characters": 10**6}).run("Read.", model=model)

    assert len(text_of(model.requests[-1])) < 300_000
