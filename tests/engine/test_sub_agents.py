"""A graph as a tool, and runs that a tool starts by hand."""

import contextvars
import threading
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel

import cogloom
from cogloom import ScriptedModel
from support.jobs import approving, calling, plain, results_in, standard

DELEGATE = ("expert", {"task": "Refund A7."})
REFUND = ("refund", {"order": "A7"})


def step(number: int) -> int:
    return number


def stepping(count, **keys):
    model = calling(*[("step", {"number": number}) for number in range(count)])
    return plain(model, {"step": {"use": step, "read_only": True}}, name="worker", **keys)


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    def refund(order: str) -> str:
        refunds.append(order)
        return "Refunded."

    return refund


def test_a_graph_is_a_tool_with_a_conversation_of_its_own():
    inner = calling(("step", {"number": 4711}), then="It is fine.")
    expert = plain(inner, {"step": {"use": step, "read_only": True}}, description="Knows the steps.")
    outer = calling(DELEGATE)
    graph = standard(outer, {"expert": expert}, instructions="The outer rules.")

    run = graph.run("A private word.", thread="t")
    graph.run("And then?", thread="t")

    assert run.answer == "Done."
    assert run.usage.model_calls == 4
    assert outer.requests[0]["tools"][0]["function"]["description"] == "Knows the steps."
    assert inner.requests[0]["messages"][1:] == [{"role": "user", "content": "Refund A7."}]
    assert "It is fine." in results_in(outer.requests[1])[0]
    assert "4711" not in str(outer.requests)
    assert "execute/expert/respond" in {event.node for event in run.events}


def test_a_graph_file_takes_its_inputs_as_parameters():
    Path("double.yaml").write_text(
        "state: {word: {type: string}, mark: {type: string}}\ninputs: [word, mark]\nstart: a\n"
        'nodes: {a: {use: set, with: {values: {answer: "{{ word }}{{ word }}{{ mark }}"}}, next: end}}'
    )
    model = calling(("double", {"word": 3}), ("double", {"word": "ha"}))

    plain(model, {"double": {"use": "double.yaml", "with": {"mark": "!"}}}).run("Go.")

    assert list(model.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["word"]
    assert "its arguments are wrong" in results_in(model.requests[-1])[0]
    assert "haha!" in results_in(model.requests[-1])[1]


def test_a_graph_file_cannot_call_itself():
    Path("self.yaml").write_text("tools: {again: self.yaml}\nstart: a\nnodes: {a: {use: respond, next: end}}")

    with pytest.raises(cogloom.GraphError, match="would contain itself"):
        cogloom.load("self.yaml")


def test_the_parents_limit_stops_it_and_it_goes_on_from_there():
    graph = plain(calling(DELEGATE), {"expert": stepping(10)}, limits={"model_calls": 3})

    stopped = graph.run("Go.")
    finished = graph.resume(stopped.run_id, limits={"model_calls": 50})

    assert stopped.status == "limit"
    assert stopped.usage.model_calls == 3
    assert finished.status == "completed"
    assert finished.usage.model_calls == 13
    assert finished.usage.tool_calls == 11


def test_its_own_limit_is_told_to_the_caller_and_stays_unresolved():
    outer = calling(DELEGATE)

    run = plain(outer, {"expert": stepping(10, limits={"model_calls": 2})}).run("Go.")

    assert run.status == "completed"
    assert "its own limit on model_calls" in results_in(outer.requests[-1])[0]
    assert run.unresolved == ["expert: It did not finish, because it reached its own limit on model_calls."]


def test_its_approval_is_the_parents_and_can_be_edited(refund, refunds):
    inner = calling(REFUND)
    outer = calling(DELEGATE)
    graph = standard(outer, {"expert": standard(inner, {"refund": {"use": refund, "approval": "required"}})})

    waiting = graph.run("Refund me.")
    (pending,) = waiting.pending
    with pytest.raises(cogloom.InputError, match="does not fit the tool"):
        graph.resume(waiting.run_id, edit={pending.id: {"order": [8]}})
    run = graph.resume(waiting.run_id, edit={pending.id: {"order": "B8"}})

    assert refunds == ["B8"]
    assert [verdict.action[0].tool for verdict in run.verdicts if verdict.action] == ["expert", "refund"]
    assert run.usage.model_calls == len(inner.requests) + len(outer.requests)
    assert "B8" in results_in(outer.requests[-2])[0]


def test_delegating_is_no_way_around_the_evaluator(refund, refunds):
    refusal = {"progress_assessment": "No.", "consistency_check": True, "confidence_delta": 0}
    outer = ScriptedModel(
        text=[ScriptedModel.call("expert", task="Refund A7."), "I may not."],
        EvaluationResult=refusal | {"recommendation": "TERMINATE"},
    )

    run = standard(outer, {"expert": plain(calling(REFUND), {"refund": refund})}).run("Refund me.")

    assert refunds == []
    assert "was not made" in run.unresolved[0]


def test_an_action_that_it_found_wrong_is_told_in_the_parents_reply(refund):
    def regretting(request):
        return approving(request) | {"wrong_actions": ["I refunded the wrong order."]}

    inner = ScriptedModel(
        text=[ScriptedModel.call("refund", order="A7"), "Done.", "Sorry."], EvaluationResult=regretting
    )

    run = plain(calling(DELEGATE, then="All is well."), {"expert": standard(inner, {"refund": refund})}).run("Go.")

    assert run.answer == "All is well.\n\nI refunded the wrong order."


def test_a_failure_before_any_action_is_a_failed_call():
    outer = calling(DELEGATE)

    run = plain(outer, {"expert": plain(ScriptedModel(text=RuntimeError("down")), {})}).run("Go.")

    assert run.status == "completed"
    assert "down" in results_in(outer.requests[-1])[0]


def test_a_failure_after_an_action_fails_the_run_which_resumes_without_acting_again(refund, refunds):
    inner = ScriptedModel(text=[ScriptedModel.call("refund", order="A7"), RuntimeError("down"), "Refunded."])
    graph = plain(calling(DELEGATE, DELEGATE), {"expert": plain(inner, {"refund": refund})}, {"rounds": 1})

    failed = graph.run("Go.")
    run = graph.resume(failed.run_id)

    assert failed.status == "failed"
    assert run.status == "completed"
    assert refunds == ["A7"]


def test_a_fork_inside_it_keeps_what_came_before_and_makes_no_action(refund, refunds):
    inner = calling(REFUND)
    outer = calling(("expert", {"task": "First."}), ("expert", {"task": "Second."}))
    graph = plain(outer, {"expert": standard(inner, {"refund": refund})})
    original = graph.run("Go.")
    place = [event.scope for event in original.events if event.type == "visit_started" and "@" in event.scope][-4]
    asked = len(outer.requests)

    forked = graph.fork(original.run_id, place)

    assert forked.status == "completed"
    assert refunds == ["A7", "A7"]
    assert len(outer.requests) == asked + 1
    assert forked.usage.model_calls == original.usage.model_calls


def test_an_eval_replays_the_tools_inside_it():
    Path("shop.py").write_text("def refund(order: str):\n    print(order, file=open('refunds', 'a'))")
    nodes = "start: a\nnodes: {a: {use: respond, with: {rounds: 5}, next: end}}"
    Path("expert.yaml").write_text(f"tools: {{refund: 'shop.py:refund'}}\n{nodes}")
    Path("desk.yaml").write_text(f"tools: {{expert: expert.yaml}}\n{nodes}")
    Path("suite.yaml").write_text(
        "graph: desk.yaml\nscenarios: [{input: Go., ground_truth: Done}]\nevaluators: [contains]"
    )
    replies = [
        ScriptedModel.call("expert", task="Refund A7."),
        ScriptedModel.call("refund", order="A7"),
        "Yes.",
        "Done.",
    ]

    cogloom.evaluate("suite.yaml", model=ScriptedModel(text=replies), record=True)
    replayed = cogloom.evaluate("suite.yaml", model=ScriptedModel(text=replies), replay="tools")

    assert replayed.scenarios[0].output == "Done."
    assert Path("refunds").read_text() == "A7\n"


@pytest.mark.parametrize("is_async", [True, False])
def test_a_run_that_a_tool_starts_by_hand_counts_against_its_parent(is_async):
    worker = stepping(10)

    async def awaiting(task: str) -> str:
        return (await worker.arun(task)).answer

    def blocking(task: str) -> str:
        return worker.run(task).answer

    tools = {"expert": awaiting if is_async else blocking}

    free = plain(calling(DELEGATE), tools).run("Go.")
    held = plain(calling(DELEGATE), tools, limits={"model_calls": 3}).run("Go.")

    assert free.usage.model_calls == 13
    assert cogloom.load_run(free.run_id).usage == free.usage
    assert held.status == "limit"
    assert held.usage.model_calls == 3
    assert not [event for event in held.events if event.type == "tool_finished"]


def test_so_do_a_run_that_a_node_starts_and_a_langchain_model_in_a_tool():
    @cogloom.node(writes=["answer"])
    def own(state):
        return {"answer": stepping(2).run("Go.").answer}

    def expert(task: str) -> str:
        return FakeListChatModel(responses=["Yes."]).invoke(task).content

    by_node = cogloom.Graph(start="a", nodes={"a": {"use": own, "next": "end"}}).run()
    by_tool = plain(calling(DELEGATE), {"expert": expert}).run("Go.")

    assert by_node.usage.model_calls == 3
    assert by_tool.usage.model_calls == 3


def test_a_run_in_the_background_is_free_once_its_parent_has_ended():
    may_go_on = threading.Event()
    runs = []

    def work():
        runs.append(plain(calling(("wait", {}), ("wait", {})), {"wait": lambda: may_go_on.wait(60)}).run("Go."))

    def expert(task: str) -> None:
        runs.append(threading.Thread(target=contextvars.copy_context().run, args=[work]))
        runs[0].start()

    plain(calling(DELEGATE), {"expert": expert}, limits={"model_calls": 3}).run("Go.")
    may_go_on.set()
    runs[0].join()

    assert runs[1].answer == "Done."


def test_the_next_turn_is_told_what_an_unfinished_one_has_done(refund):
    tools = {"refund": refund, "step": {"use": step, "approval": "required"}}
    outer = calling(DELEGATE)
    graph = plain(outer, {"expert": plain(calling(REFUND, ("step", {"number": 1})), tools)})

    graph.run("Refund me.", thread="t")
    graph.run("Is it done?", thread="t")

    assert results_in(outer.requests[-1]) == ['It did not finish, but has made these calls: refund({"order": "A7"}).']


def test_after_on_error_a_person_is_asked_before_it_begins_again(refund, refunds):
    inner = ScriptedModel(text=[ScriptedModel.call("refund", order="A7"), RuntimeError("down")])
    ask = {
        "use": "call",
        "with": {"tool": "expert", "arguments": {"task": "Refund."}},
        "on_error": "ask",
        "next": "end",
    }
    graph = cogloom.Graph(start="ask", nodes={"ask": ask}, tools={"expert": plain(inner, {"refund": refund})})

    waiting = graph.run()
    run = graph.resume(waiting.run_id, answer={waiting.pending[0].id: "It was refunded."})

    assert 'has made these calls: refund({"order": "A7"})' in waiting.pending[0].question
    assert run.status == "completed"
    assert refunds == ["A7"]


def test_what_it_tells_its_caller_is_not_remembered_as_said_to_the_user(memory):
    nodes = {"recall": {"use": "recall", "next": "reply"}, "reply": {"use": "respond", "next": "end"}}
    expert = cogloom.Graph(start="recall", nodes=nodes, models={"default": ScriptedModel(text="The floor is 40.")})

    run = plain(calling(DELEGATE), {"expert": expert}).run("Go.", thread="t")

    assert run.answer == "Done."
    assert memory.search("the floor", kind="message") == []


def test_its_caller_hears_that_its_rounds_ran_out():
    expert = plain(calling(*[("step", {"number": number}) for number in range(9)]), {"step": step}, {"rounds": 3})

    run = plain(calling(DELEGATE), {"expert": expert}).run("Go.")

    assert "rounds ran out" in run.unresolved[0]
