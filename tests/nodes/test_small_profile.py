"""The help that `profile: small` gives, with a model that errs as small ones do."""

import math

import pytest

from cogloom import ScriptedModel, ToolError, evaluate
from cogloom.core.messages import Reply
from support.agents import agent, plan, prompt_of

call = ScriptedModel.call
TASK = "Freeze the card of account A7."


def odds(yes):
    return Reply(text="Yes", odds={"Yes": yes, "No": 1 - yes})


def small(*replies, **typed):
    model = ScriptedModel(text=list(replies), **typed)
    return model, {"use": model, "profile": "small"}


def bank(faults=()):
    faults, frozen = list(faults), []

    def attempt(tool, result):
        if tool in faults:
            faults.remove(tool)
            raise ToolError("503")
        return result

    def freeze(card: str) -> str:
        frozen.append(attempt("freeze", card))
        return "Frozen."

    tools = {
        "find": {"use": lambda owner: [], "read_only": True},
        "get": {"use": lambda account: attempt("get", {"card": "C1"}), "read_only": True},
        "freeze": freeze,
    }
    return agent(tools, acts=["freeze"]), frozen


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_a_task_with_actions_is_one_step_that_looks_first_and_reports_for_itself():
    model, spec = small(call("get", account="A7"), call("freeze", card="C1"), "C1 is frozen.", odds(0.9))
    graph, frozen = bank()

    run = graph.run(TASK, model=spec)

    assert (run.status, run.answer, run.unresolved, frozen) == ("completed", "C1 is frozen.", [], ["C1"])
    assert list(map(offered, model.requests[:2])) == [["find", "get"], ["find", "get", "freeze"]]
    assert 'freeze({"card": "C1"}) gave Frozen.' in prompt_of(model.requests[-1])


def test_after_a_miss_it_picks_another_tool_without_seeing_the_miss():
    calls = call("find", owner="A7"), call("get", account="A7"), call("freeze", card="C1")
    model, spec = small(*calls, "Frozen.", odds(0.9))

    run = bank()[0].run(TASK, model=spec)

    assert (offered(model.requests[1]), model.requests[1]["messages"]) == (["get"], model.requests[0]["messages"])
    assert [line.partition("(")[0] for line in run.findings[0].log] == ["get", "freeze"]


def test_if_the_other_tool_misses_too_the_first_result_stands():
    model, spec = small(call("find", owner="Ada"), call("get", account="?"), "Ada has none.", odds(0.9), "None.")

    bank(["get", "get"])[0].run("Has Ada an account?", model=spec)

    assert model.requests[2]["messages"][-1]["content"] == "Nothing was found."


def test_a_failed_read_is_made_again_and_a_failed_action_is_left_to_the_model():
    freezing = call("freeze", card="C1")
    model, spec = small(call("get", account="A7"), freezing, freezing, "Frozen.", odds(0.9))
    graph, frozen = bank(["get", "freeze"])

    run = graph.run(TASK, model=spec)

    assert (run.status, frozen, run.usage.tool_calls) == ("completed", ["C1"], 4)
    assert model.requests[2]["messages"][-1]["content"].endswith("Try again, if that is safe.")


def test_an_action_that_failed_and_was_forgotten_is_not_passed_as_done():
    look, freezing = call("get", account="A7"), call("freeze", card="C1")
    _, spec = small(look, freezing, call("get", account="A8"), "All done.", look, freezing, "Done.", odds(0.9), "Done.")
    graph, frozen = bank(["freeze"])

    run = graph.run(TASK, model=spec)

    assert ([each.recommendation for each in run.verdicts], frozen) == (["REPLAN", "TERMINATE"], ["C1"])


def test_a_second_attempt_does_not_repeat_the_first_ones_action():
    attempt = call("get", account="A7"), call("freeze", card="C1"), "Frozen."
    _, spec = small(*attempt, odds(0.05), *attempt, odds(0.9), "Frozen.")
    graph, frozen = bank()

    run = graph.run(TASK, model=spec)

    assert (run.verdicts[0].unsupported, run.status, frozen) == (["1"], "completed", ["C1"])


@pytest.mark.parametrize(("log_odds", "is_flagged"), [(9, False), (-9, True)])
def test_confidence_in_an_answer_follows_the_probability_of_yes(log_odds, is_flagged):
    model, spec = small("Oslo", odds(1 / (1 + math.exp(-log_odds))), "Oslo", Plan=plan("Where is it?"))
    tools = {"search": {"use": lambda query: [{"source": "a.md", "text": "It is in Oslo."}], "read_only": True}}

    run = agent(tools, execute={"lookup": "search"}, limits={"replans": 0}).run("Where is it?", model=spec)

    (verdict,) = run.verdicts
    assert (bool(verdict.unsupported), verdict.confidence < 0.2, verdict.confidence > 0.9) == (
        is_flagged,
        is_flagged,
        not is_flagged,
    )
    assert model.requests[2]["logprobs"] is True
    assert "It is in Oslo." in prompt_of(model.requests[2])


def test_with_only_actions_to_call_it_may_call_none():
    wiped, model = [], ScriptedModel(Action={"thought": "No.", "answer": "Nothing was deleted."}, text=odds(0.9))
    graph = agent({"wipe": {"use": lambda: wiped.append(1)}})

    run = graph.run("Do not delete anything.", model={"use": model, "profile": "small", "tool_calls": "json"})

    assert (run.findings[0].text, wiped) == ("Nothing was deleted.", [])


def test_a_node_that_the_profile_spared_a_call_is_spared_it_in_a_replay():
    _, spec = small(call("get", account="A7"), call("freeze", card="C1"), "C1 is frozen.", odds(0.9))
    suite = bank()[0], [{"input": TASK, "ground_truth": "C1 is frozen."}], ["exact"]

    recorded = evaluate(*suite, model=spec, record=True, recording="calls.json")
    replayed = evaluate(*suite, replay="all", recording="calls.json")

    assert recorded.scores == replayed.scores == {"exact": 1}
