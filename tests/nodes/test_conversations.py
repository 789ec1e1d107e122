"""What later turns of a thread are shown: earlier tool calls, a long history, and attachments."""

import json
from pathlib import Path

import pytest

from cogloom import Graph, InputError, ScriptedModel, evaluate
from support.agents import agent, echo, events_of, one_node, plan, prompt_of, text_of, verdict
from support.endpoint import error
from support.serving import served
from support.shell import cli_json, write

PNG = b"\x89PNG\r\n\x1a\n"
CHAT = "start: a\nnodes: {a: {use: respond, next: end}}"


def get_order(order: str) -> dict:
    return {"payment_id": "card_4421486"}


def refunder(request):
    is_first = prompt_of(request).endswith("Refund A7") and request["messages"][-1]["role"] != "tool"
    return ScriptedModel.call("get_order", order="A7") if is_first and "tools" in request else "Shall I refund it?"


def test_the_next_turn_sees_the_tool_call_and_its_result():
    graph, model = one_node("respond", {"rounds": 5}, tools={"get_order": get_order}), ScriptedModel(text=refunder)

    for text in ("Refund A7", "yes"):
        graph.run(text, model=model, thread="t")

    _, asked, call, result, said, latest = model.requests[-1]["messages"]
    assert [each["content"] for each in (asked, said, latest)] == ["Refund A7", "Shall I refund it?", "yes"]
    assert (result["tool_call_id"], result["content"]) == (
        call["tool_calls"][0]["id"],
        '{"payment_id": "card_4421486"}',
    )


def test_every_node_of_the_loop_knows_the_conversation_with_its_results():
    model = ScriptedModel(Plan=plan("Refund A7"), text=refunder, EvaluationResult=verdict("TERMINATE", 0.3))
    graph = agent({"get_order": get_order})
    graph.run("I am mia_3668.", model=model, thread="t")
    model = ScriptedModel(Plan=plan("Go on"), text=echo, EvaluationResult=verdict("TERMINATE", 0.3))

    graph.run("yes", model=model, thread="t")

    assert [("mia_3668" in text_of(r), "card_4421486" in text_of(r)) for r in model.requests] == [(True, True)] * 4


def turns(count, words):
    said = [{"role": ("user", "assistant")[n % 2], "content": "And so on. " * words} for n in range(count)]
    return {"input": "Which was it?", "messages": [{"role": "user", "content": "My order is ZX-4471."}, *said[1:]]}


def test_a_long_thread_is_seen_whole_and_then_as_notes_that_keep_its_ids():
    model = ScriptedModel(text="ZX-4471")

    whole, long = (one_node("respond").run(turns(60, words), model=model) for words in (5, 500))

    assert len(model.requests[0]["messages"]) == 62
    assert (events_of(whole, "compacted"), events_of(long, "compacted")[0].trigger) == ([], "history")
    assert "ZX-4471" in str(model.requests[1])
    assert len(str(model.requests[1])) < len(str(turns(60, 500))) / 2


def test_a_run_says_what_a_history_setting_leaves_out():
    model = ScriptedModel(text="I cannot tell.")

    run = one_node("respond", {"history": 4}).run(turns(10, 1), model=model)

    assert "ZX-4471" not in str(model.requests)
    assert "first 6 messages" in events_of(run, "noted")[0].text


def test_an_image_and_a_file_reach_every_node_of_the_loop():
    Path("chart.png").write_bytes(PNG)
    Path("terms.pdf").write_bytes(b"%PDF-1.4\n")
    model = ScriptedModel(Plan=plan("Read"), text="A chart.", EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent().run("What is this?", attachments=["chart.png", Path("terms.pdf")], model=model)

    kinds = [[part["type"] for part in request["messages"][1]["content"]][:3] for request in model.requests]
    assert (kinds, run.unresolved) == ([["image_url", "file", "text"]] * 4, [])


def test_an_image_in_a_scenario_or_in_a_chat_request_reaches_the_model(endpoint):
    endpoint.script(text="A chart.")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    said = [{"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}]

    made = evaluate(write("g.yaml", CHAT), [{"input": said, "ground_truth": "chart"}], ["contains"], model="openai:m")
    with served("g.yaml") as api:
        api.post("/v1/chat/completions", json={"model": "g", "messages": said}).raise_for_status()

    assert made.scores == {"contains": 1}
    assert [image in request["messages"][-1]["content"] for request in endpoint.requests] == [True, True]


def test_a_model_that_refuses_images_is_told_of_them_and_the_run_says_so(endpoint):
    Path("chart.png").write_bytes(PNG)
    endpoint.script(text=lambda r: error(400, "image_url is not supported") if "image_url" in json.dumps(r) else "Hm.")

    run = cli_json("run", write("g.yaml", CHAT), "What is this?", "--attach", "chart.png", "--model", "openai:m")

    assert "which you cannot see" in prompt_of(endpoint.requests[-1])
    assert run["answer"] == "Hm."
    assert "No model saw an image" in run["unresolved"][0]


def test_a_text_file_is_attached_as_text_and_stays_in_the_thread():
    graph, model = one_node("respond"), ScriptedModel(text="Noted.")

    graph.run("Read this.", attachments=[write("notes.md", "Größe: 42")], model=model, thread="t")
    graph.run("And the size?", model=model, thread="t")

    assert all("Größe: 42" in str(request) for request in model.requests)


def test_an_attachment_that_is_missing_is_named_before_anything_runs():
    with pytest.raises(InputError, match=r"chart\.png"):
        one_node("respond").run("What is this?", attachments=["chart.png"], model=ScriptedModel())


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize(("use", "settings"), [("prompt", {"prompt": "{{ input }}"}), ("respond", {})])
def test_history_holds_after_compaction(use, settings, count):
    nodes = {
        "fit": {"use": "compact", "with": {"budget": 600, "summary": False}, "next": "say"},
        "say": {"use": use, "with": settings | {"history": count}, "next": "end"},
    }
    graph = Graph(start="fit", nodes=nodes)
    model = ScriptedModel(text="Noted.")

    runs = [graph.run(f"Turn {turn}: " + "some words " * 30, thread="t", model=model) for turn in range(8)]

    assert any(events_of(run, "compacted") for run in runs)
    assert len([each for each in model.requests[-1]["messages"] if each["role"] != "system"]) == count + 1
