"""`tune` on LangGraph apps: better texts are listed, and the app's own files stay as they are."""

import csv
import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from cogloom import InputError, ScriptedModel, tune
from cogloom.stores.connect import open_database
from cogloom.viewer.evals import eval_for
from support.agents import prompt_of
from support.real_apps import APPS, CITIES, answer, slip, text_in, tracked
from support.shell import ROOT, cli, cli_json, write

WEAK = "You guess at parcels."
RULE = "Look it up."
NODES = {"create_agent": "model", "branches": "find", "deepagents": "finder/model", "supervisor": "tracker/model"}
ONE_NODE = """\
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from langgraph.graph import START, MessagesState, StateGraph

from support.real_apps import chat_model


@dataclass
class Context:
    system_prompt: str = {default!r}
    model: str = "openai/own"
    api_key: str = "This is not for tuning."
    motto: str = "No model is told this."


def reply(state, runtime):
    asked = state["messages"][-1].text
    number = asked.split()[0]
    now = datetime.now().isoformat()
    return {{"messages": chat_model().invoke([("system", {system}), ("user", asked)])}}


app = StateGraph(MessagesState, Context).add_node(reply).add_edge(START, "reply").compile()
"""


def suite(code, **keys):
    write("app.py", code)
    parcels = list(CITIES) * 4
    rows = [{"input": f"{n} Where is {parcel}?", "ground_truth": CITIES[parcel]} for n, parcel in enumerate(parcels)]
    declared = {"graph": "app.py:app", "scenarios": rows, "evaluators": ["contains"], "read_only": ["track"]}
    return write("suite.yaml", json.dumps(declared | keys))


def real_app(kind, **keys):
    return suite(f"from support.real_apps import APPS\n\napp = APPS[{kind!r}]({WEAK!r})\n", **keys)


def one_node(system, default="Unused.", **keys):
    return suite(ONE_NODE.format(system=system, default=default), **keys)


def slips_without_the_rule(request):
    said = text_in(request)
    return slip(request) if WEAK in said and RULE not in said else answer(request)


def knows_with_the_rule(request):
    return CITIES[prompt_of(request)[-3:-1]] if RULE in text_in(request) else "Porto"


def adds_the_rule(request):
    """Plays a teacher that keeps the text that it is given."""
    current = prompt_of(request).partition("which you can change:\n```\n")[2].partition("\n```")[0]
    return f"```\n{current} {RULE}\n```"


def tune_app(path, teacher=adds_the_rule, **options):
    return tune(path, "tuned.yaml", teacher=ScriptedModel(text=teacher), **options)


def system_prompts(endpoint):
    return [request["messages"][0]["content"] for request in endpoint.requests]


@pytest.mark.parametrize("kind", APPS)
def test_the_weak_prompt_of_each_kind_of_app_is_found_and_improved(endpoint, kind):
    endpoint.script(any=slips_without_the_rule)
    path = real_app(kind)
    code = Path("app.py").read_text()

    made = tune_app(path)

    change = {"where": f"system prompt of {NODES[kind]} (app.py:3)", "before": WEAK, "after": f"{WEAK} {RULE}"}
    assert YAML().load(Path("tuned.yaml")) == [change]
    assert made.changes == [change]
    assert made.before == 0
    assert made.after == 1
    assert made.verdict == "better"
    assert Path("app.py").read_text() == code


def test_a_swapped_model_answers_a_second_call_is_free_and_the_tuning_can_be_viewed(endpoint):
    def play(request):
        return adds_the_rule(request) if "You improve" in text_in(request) else knows_with_the_rule(request)

    endpoint.script(any=play)
    command = ["tune", one_node('"Say where."'), "-o", "tuned.yaml", "--model", "openai:other"]

    made = cli_json(*command)
    calls = len(endpoint.requests)
    again = cli(*command)

    assert made["verdict"] == "better"
    assert made["usage"]["model_calls"] == calls
    assert {request["model"] for request in endpoint.requests} == {"other"}
    assert len(endpoint.requests) == calls
    assert f"+Say where. {RULE}" in again.stdout
    assert json.dumps(["added", RULE]) in json.dumps(eval_for(open_database(), made["eval_id"]))


def test_an_f_string_keeps_what_varies_and_is_filled_in_for_each_case(endpoint):
    endpoint.script(any=knows_with_the_rule)
    rewritten = f'Case {{number}} at {{now[:4]}}. {RULE} Never say {{"city": 1}}.'

    made = tune_app(one_node('f"It is {now[:4]}, and you have case {number}."'), teacher=rewritten)

    assert made.changes[0]["before"] == "It is {now[:4]}, and you have case {number}."
    assert made.changes[0]["after"] == f'Case {{number}} at {{now[:4]}}. {RULE} Never say {{{{"city": 1}}}}.'
    last = endpoint.requests[-1]
    assert last["messages"][0]["content"].startswith(f"Case {prompt_of(last).split()[0]} at 2")
    assert last["messages"][0]["content"].endswith('Never say {"city": 1}.')


def test_of_a_prompt_that_is_in_no_file_only_the_fixed_passage_is_changed(endpoint):
    endpoint.script(any=knows_with_the_rule)
    system = '"Case " + number + ". " + "SAY WHERE IT IS. BE KIND.".lower() + " Date: " + now[:10]'

    made = tune_app(one_node(system))

    assert made.changes == [
        {
            "where": "system prompt of reply",
            "before": "say where it is. be kind.",
            "after": f"say where it is. be kind. {RULE}",
        }
    ]
    assert f"be kind. {RULE} Date: 2" in system_prompts(endpoint)[-1]


def test_what_a_framework_appends_is_not_the_users_to_edit(endpoint):
    endpoint.script(any=knows_with_the_rule)
    code = """\
from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from support.real_apps import chat_model

app = create_agent(chat_model(), system_prompt="SAY WHERE.".lower(), middleware=[TodoListMiddleware()])
"""

    made = tune_app(suite(code))

    assert [change["before"] for change in made.changes] == ["say where."]
    assert "write_todos" in json.dumps(system_prompts(endpoint)[-1])


@pytest.mark.parametrize("is_in_the_suite", [False, True])
def test_a_text_of_the_context_is_tuned_with_its_placeholders_and_no_other_value_is(endpoint, is_in_the_suite):
    endpoint.script(any=knows_with_the_rule)
    text = "Say where.\n\nTime: {time}"
    system = 'runtime.context.system_prompt.format(time=now) + " " + runtime.context.model + runtime.context.api_key'
    path = one_node(system, tool_context={"system_prompt": text}) if is_in_the_suite else one_node(system, text)

    made = tune_app(path)

    assert [change["before"] for change in made.changes] == [text]
    assert made.changes[0]["where"].startswith("context system_prompt, in reply")
    assert made.changes[0]["after"] == f"{text} {RULE}"
    assert "{time}" not in system_prompts(endpoint)[-1]


def test_a_text_that_drops_a_placeholder_is_not_tried(endpoint):
    endpoint.script(any=knows_with_the_rule)
    path = one_node("runtime.context.system_prompt.format(time=now)", "Say where. Time: {time}")

    made = tune_app(path, teacher=f"{RULE} Time: noon", budget=45)

    assert Path("tuned.yaml").read_text() == "[]\n"
    assert "left {time} out" in made.warnings[0]


def test_a_prompt_that_is_edited_in_its_own_file_is_run_afresh(endpoint):
    endpoint.script(any=knows_with_the_rule)
    write("prompt.md", "Say where.\n")
    path = one_node('Path("prompt.md").read_text()')

    first = tune_app(path)
    write("prompt.md", first.changes[0]["after"])
    second = tune_app(path)

    assert first.changes[0]["where"] == "system prompt of reply (prompt.md:1)"
    assert second.before == 1


def test_only_the_chosen_sub_agent_is_changed(endpoint):
    endpoint.script(any=slips_without_the_rule)
    teacher = ScriptedModel(text=adds_the_rule)

    tune(real_app("supervisor"), "tuned.yaml", teacher=teacher, node="tracker")

    assert ["You run the desk." in prompt_of(request) for request in teacher.requests] == [False]


def test_no_action_is_made_for_real(endpoint):
    endpoint.script(any=slips_without_the_rule)
    tracked.clear()

    with pytest.raises(InputError, match=r"it has stopped.*track"):
        tune_app(real_app("deepagents", read_only=[]))

    assert tracked == []


@pytest.mark.parametrize(
    ("system", "options", "words"),
    [
        ('"Say where."', {"node": "replay"}, "reply"),
        ('"Say where."', {"output": "app.py"}, "a new name"),
        ("number", {}, "no text of its own"),
        ("1 / 0", {}, "failed on every scenario.*division"),
    ],
)
def test_what_cannot_work_is_refused(endpoint, system, options, words):
    endpoint.script(any=knows_with_the_rule)

    with pytest.raises(InputError, match=words):
        tune(one_node(system), **{"output": "tuned.yaml", **options}, teacher=ScriptedModel(text=adds_the_rule))


def test_the_example_app_is_tuned_with_no_key_of_its_own(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    path = ROOT / "evals/triage.yaml"
    teams = {
        row["input"]: row["ground_truth"] for row in csv.DictReader(path.with_suffix(".csv").read_text().splitlines())
    }
    model = ScriptedModel(text=lambda request: teams[prompt_of(request)] if RULE in text_in(request) else "Support")

    made = tune_app(path, model=model, budget=130)

    assert made.verdict == "better"
    assert len(made.held_out) == 20
