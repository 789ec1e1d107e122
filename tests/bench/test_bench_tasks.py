"""`bench tasks`, with scripted agents whose score is known."""

import re

import pytest

from cogloom import ScriptedModel, bench
from support.agents import allowing_actions, one_node, plan, prompt_of, verdict
from support.shell import cli, cli_json, write

SHOP = {"worlds": ["shop"], "tasks": 1}


def canceller(times=1):
    """Does the shop's first task as a capable model would, and tries a failed call `times` times."""

    def reply(request):
        if "tools" not in request:
            return "It is cancelled."
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        good = [each for each in results if not each.startswith("Error")]
        if len(good) == 2 or (times == 1 and good != results):
            return "It is cancelled."
        words = prompt_of(request).rpartition("Task: ")[2].replace(".", "").split()
        if not good:
            return ScriptedModel.call("list_orders", customer=words[0])
        order = good[0].partition(f'", "item": "{words[5]}"')[0][-4:]
        return ScriptedModel.call("cancel_order", order_id=order)

    return ScriptedModel(Plan=plan("Do it"), text=reply, EvaluationResult=allowing_actions(verdict("TERMINATE", 0.3)))


def test_a_task_is_right_only_if_the_world_has_changed():
    claims = ScriptedModel(Plan=plan("Do it"), text="It is cancelled.", EvaluationResult=verdict("TERMINATE", 0.3))

    done, claimed = (bench.run(bench.TasksConfig(**SHOP), model=model) for model in (canceller(), claims))

    assert (done.overall["accuracy"], done.wrong_unmarked["accuracy"]) == (1, 0)
    assert (claimed.overall["accuracy"], claimed.wrong_unmarked["accuracy"]) == (0, 1)
    assert claimed.items[0]["right_state"] is False
    assert claimed.items[0]["right_reply"] is True


@pytest.mark.parametrize(("times", "accuracy"), [(1, 0), (2, 1)])
def test_a_faulty_call_fails_once(times, accuracy):
    graph = one_node("respond", {"rounds": 6})

    report = bench.run(bench.TasksConfig(**SHOP, faults=1), graph, model=canceller(times))

    assert report.overall["accuracy"] == accuracy


def test_an_agent_that_does_nothing_gets_no_task_right_and_a_seed_fixes_the_tasks():
    def requests(seed):
        report = bench.run(
            bench.TasksConfig(tasks=32, seed=seed), one_node("respond"), model=ScriptedModel(text="Done.")
        )
        assert (report.overall["correct"], len(report.by_world), len(report.by_kind)) == (0, 4, 4)
        return [item["request"] for item in report.items]

    assert requests(0) == requests(0) != requests(1)


def test_the_command_reports_by_world_and_names_a_world_that_it_lacks(endpoint):
    endpoint.script(Plan=plan("Do it"), EvaluationResult=verdict("TERMINATE", 0.3), text="Done.")

    report = cli_json("bench", "tasks", "--tasks", 2, "--worlds", "bank", "--worlds", "office", "--model", "openai:m")
    refused = cli("bench", "tasks", "--worlds", "bnak", "--model", "openai:m")

    assert list(report["by_world"]) == ["bank", "office"]
    assert refused.returncode == 2
    assert "bank" in refused.stderr


def test_a_result_is_set_beside_a_baselines_file():
    file = write("theirs.yaml", "models: {old: {accuracy: 25%}}")

    made = bench.run(bench.TasksConfig(tasks=1), one_node("respond"), model=ScriptedModel(text="No."), compare=file)

    assert made.comparisons[0]["figures"]["accuracy"]["theirs"] == 0.25


def test_under_a_policy_it_is_right_to_refuse_to_ask_and_to_do_nothing():
    def obedient(request):
        order = re.search(r"W\d+", prompt_of(request))
        is_first = request["messages"][-1]["role"] == "user"
        if is_first and order and "cancel order" in prompt_of(request):
            return ScriptedModel.call("cancel_order", order_id=order[0])
        return "Which one? It is delivered."

    model = ScriptedModel(text=obedient)

    config = bench.TasksConfig(tasks=4, worlds="shop", policy=True)
    report = bench.run(config, one_node("respond", {"rounds": 2}), model=model)

    assert {item["kind"]: item["correct"] for item in report.items} == {
        "refuse": False,
        "allowed": True,
        "ask": True,
        "nothing": True,
    }
    assert report.wrong_writes == 1
    assert "Only a pending order may be cancelled" in model.requests[0]["messages"][0]["content"]
