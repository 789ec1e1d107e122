"""What particular providers demand, refuse and charge."""

import json
import re
from typing import Literal, get_args

import pytest
from langchain.chat_models.base import _BUILTIN_PROVIDERS
from openai.types import ChatModel
from pydantic import BaseModel, Field

from cogloom import Graph, InputError, load
from cogloom.models.spec import EXAMPLE, PROVIDERS
from cogloom.util.schemas import subschemas
from support import dialects
from support.agents import agent, one_node, plan, verdict
from support.dialects import Said
from support.endpoint import Endpoint, Raw, Stream, completion, delta, error, schema_name, tool_calls
from support.providers import CALL, KEY, asker, caller, notes
from support.shell import ROOT, cli, write

pytestmark = pytest.mark.usefixtures("graphs_choose_their_models")


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hm."},
        {"reasoning": "Hm."},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2ln"}]},
        {"tool_calls": [CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]},
    ],
)
def test_reasoning_goes_back_as_it_came(endpoint, fields):
    endpoint.script(text=[completion(**{"tool_calls": [CALL]} | fields), "In Leeds."])

    assert caller().run("Where?").answer == "In Leeds."
    assert endpoint.requests[1]["messages"][2] == {"role": "assistant", "content": "", "tool_calls": [CALL]} | fields


def test_streamed_reasoning_is_put_together(endpoint):
    pieces = [{"text": "Let me ", "signature": ""}, {"text": "see."}, {"signature": "c2ln"}]
    deltas = [delta(reasoning_details=[{"type": "reasoning.text", "index": 0, **piece}]) for piece in pieces]
    endpoint.script(text=[Stream([*deltas, delta("tool_calls", tool_calls=[CALL])]), "In Leeds."])

    caller().run("Where?")

    whole = {"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "c2ln"}
    assert endpoint.requests[1]["messages"][2]["reasoning_details"] == [whole]


def test_a_threads_old_calls_become_text_for_a_server_that_demands_their_reasoning(endpoint):
    def deepseek(request):
        if any(each.get("tool_calls") and "reasoning_content" not in each for each in request["messages"]):
            return error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        is_asked = request["messages"][-1]["role"] == "user"
        return completion(tool_calls=[CALL], reasoning_content="Hm.") if is_asked else "In Leeds."

    endpoint.script(text=deepseek)
    graph = caller()

    assert [graph.run("Where?", thread="t").answer for _ in range(2)] == ["In Leeds."] * 2
    assert json.dumps(endpoint.requests[-1]).count("Aurora is in Leeds") == 2


def test_reasoning_that_is_refused_is_left_out(endpoint):
    refusal = error(400, "'messages.2' : for 'role:assistant', property 'reasoning_content' is unsupported")
    endpoint.script(text=[completion(tool_calls=[CALL], reasoning_content="Hm."), refusal, "In Leeds."])

    assert caller().run("Where?").answer == "In Leeds."
    assert "Hm." not in json.dumps(endpoint.requests[2])


def test_responses_are_not_stored_and_carry_images_and_schemas(endpoint):
    endpoint.served = {"/v1/responses"}
    endpoint.script(any=lambda request: dialects.responses(Said('{"a": "x"}'), request))
    schema = {"title": "A", "type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    model = {"model": "openai:m", "api": "responses", "request": {"reasoning_effort": "low"}}

    one_node("respond", {"schema": schema}).run("Hi", model=model, attachments=[write("a.png", "png")])

    (sent,) = endpoint.requests
    assert sent["store"] is False
    assert sent["include"] == ["reasoning.encrypted_content"]
    assert sent["reasoning"] == {"effort": "low"}
    assert sent["text"]["format"]["name"] == "A"
    assert sent["text"]["format"]["strict"] is True
    assert [part["type"] for part in sent["input"][-1]["content"]] == ["input_image", "input_text"]


@pytest.mark.parametrize(("request_settings", "path"), [({}, "/v1/responses"), ({"seed": 1}, "/v1/chat/completions")])
def test_openai_gets_responses_unless_a_setting_needs_chat(endpoint, monkeypatch, request_settings, path):
    monkeypatch.setattr("cogloom.models.openai.OPENAI_URL", endpoint.url)
    endpoint.served.add("/v1/responses")
    endpoint.script(any=lambda r: (dialects.responses if "input" in r else dialects.chat)(Said("Hello."), r))

    assert (asker(api_key=KEY, request=request_settings).run("Hi").answer, endpoint.paths) == ("Hello.", [path])


@pytest.mark.parametrize("has_responses", [True, False])
def test_a_gateway_that_refuses_tools_on_chat_is_asked_another_way(endpoint, has_responses):
    def gateway(request):
        if "input" in request:
            return dialects.responses(Said("Hello."), request)
        return error(400, "Function tools are not supported in /v1/chat/completions. Use /v1/responses.")

    endpoint.served |= {"/v1/responses"} if has_responses else set()
    endpoint.script(text=gateway, Action={"choice": {"answer": "Hello."}})

    assert caller().run("Hi").answer == "Hello."
    assert endpoint.paths[-1] == ("/v1/responses" if has_responses else "/v1/chat/completions")


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    stray: Cat = Field(description="It visits.")


class Tree(BaseModel):
    kids: list["Tree"]


@pytest.mark.parametrize(
    ("graph", "reply"),
    [
        (asker({"schema": Home}), {"pet": {"kind": "dog"}, "stray": {"kind": "cat"}}),
        (asker({"schema": Tree}), {"kids": []}),
        (caller(tool_calls="json"), {"choice": {"answer": "Hello."}}),
    ],
)
def test_a_strict_schema_has_the_form_that_openai_takes(endpoint, graph, reply):
    endpoint.script(any=reply)

    assert graph.run("Hi").status == "completed"
    sent = endpoint.requests[0]["response_format"]["json_schema"]
    assert sent["strict"] is True
    assert sent["schema"]["type"] == "object"
    assert "anyOf" not in sent["schema"]
    assert not any("oneOf" in part or ("$ref" in part and len(part) > 1) for part in subschemas(sent["schema"]))


def test_refused_bounds_are_told_in_words_and_still_checked(endpoint):
    refusal = error(400, "response_format.json_schema.schema: For 'array' type, property 'maxItems' is not supported")
    endpoint.script(Plan=[refusal, plan("a", "b"), plan("a")], text="Done.", EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent(plan={"max_steps": 1}).run("Go.", model="openai:m")

    steps = endpoint.requests[1]["response_format"]["json_schema"]["schema"]["properties"]["steps"]
    assert len(run.findings) == 1
    assert "maxItems" not in steps
    assert steps["description"] == '{"maxItems": 1}'


def test_one_refused_schema_leaves_the_others_as_they_were(endpoint):
    refusal = error(400, "Invalid schema for response_format 'Plan': too deep.")
    endpoint.script(Plan=refusal, text=[plan("a"), "Done."], EvaluationResult=verdict("TERMINATE", 0.3))

    assert agent().run("Go.", model="openai:m").status == "completed"
    assert list(map(schema_name, endpoint.requests)) == ["Plan", "text", "text", "EvaluationResult", "text"]


@pytest.mark.parametrize("generation", ["<function=stock", '{"name": "stock", "arguments": {"thing": "Aurora"}}'])
def test_one_bad_tool_call_at_groq_is_repaired(endpoint, generation):
    failure = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": generation}
    endpoint.script(text=[Raw({"error": failure}, 400), tool_calls(("a", "stock", {"item": "Aurora"})), "In Leeds."])

    assert caller().run("Where?").answer == "In Leeds."
    assert all("tools" in request for request in endpoint.requests)


def test_a_known_models_cost_is_estimated_and_labelled(endpoint):
    endpoint.script(text=completion("Hello.", usage=(1_000_000, 0)))
    graph = write("graph.yaml", "start: a\nlimits: {tokens: 2000000}\nnodes: {a: {use: respond, next: end}}")

    listed, unknown = (load(graph).run("Hi", model=name).usage for name in ("openai:gpt-4o", "openai:m"))

    assert [(each.cost, each.cost_estimated) for each in (listed, unknown)] == [(2.5, True), (None, False)]
    assert "cost about $2.5" in cli("run", graph, "Hi", "--model", "openai:gpt-4o").stderr


def test_openais_key_stays_away_from_a_model_with_its_own_header(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    endpoint.script(text="Hello.")

    asker(base_url=f"{endpoint.url}/chat/completions?api-version=1", headers={"api-key": "azure"}).run("Hi")
    asker().run("Hi")

    own, usual = endpoint.headers
    assert (own["api-key"], own["Authorization"], usual["Authorization"]) == ("azure", None, f"Bearer {KEY}")
    assert (usual["OpenAI-Organization"], usual["X-Stainless-OS"]) == (None, None)
    assert endpoint.paths[0] == "/v1/chat/completions?api-version=1"


def test_openai_itself_is_told_the_account(endpoint, monkeypatch):
    monkeypatch.setattr("cogloom.models.openai.OPENAI_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    endpoint.script(text="Hello.")

    asker(api_key=KEY, api="chat").run("Hi")

    assert endpoint.headers[0]["OpenAI-Organization"] == "org-1"
    assert endpoint.headers[0]["OpenAI-Project"] == "proj-1"


def test_a_graph_that_sends_the_key_to_another_host_is_warned_of(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with Endpoint() as other:
        other.script(text="Hello.")
        model = {"model": "openai:m", "base_url": other.url.replace("127.0.0.1", "localhost")}
        nodes = {"a": {"use": "respond", "next": "end"}}
        graph = write("graph.yaml", json.dumps({"models": {"default": model}, "start": "a", "nodes": nodes}))

        assert "OPENAI_API_KEY is sent to localhost" in cli("check", graph).stderr
        assert "OPENAI_API_KEY is sent to localhost" in notes(load(graph).run("Hi"))


def test_a_name_with_a_space_is_sent_in_a_form_that_is_taken(endpoint):
    endpoint.script(text="Hello.")
    messages = [{"role": "user", "name": "Ana Lopez", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]

    asker({"history": 4}).run({"input": "Again", "messages": messages})

    assert endpoint.requests[0]["messages"][0]["name"] == "Ana_Lopez"


@pytest.mark.parametrize(
    ("text", "counted", "is_cut"),
    [
        ("word " * 5000, 1500, True),
        ("word " * 5000, 4096, True),
        ("word " * 5000, 5010, False),
        ("слово " * 900, 950, False),
    ],
    ids=["far fewer", "a usual window", "all", "another script"],
)
def test_a_run_says_if_the_server_truncated_a_prompt(endpoint, text, counted, is_cut):
    endpoint.script(text=completion("Hello.", usage=(counted, 5)))

    assert ("truncated a prompt" in "".join(asker().run(text).unresolved)) == is_cut


def test_an_unknown_model_points_to_doctor_which_lists_the_others(endpoint):
    endpoint.script(any=error(404, "The model `m` does not exist"))

    assert "cogloom doctor" in asker().run("Hi").reason
    assert "The server offers: large, small." in cli("doctor", "--model", "openai:m").stderr


def test_every_provider_of_langchain_can_be_named_and_a_missing_package_is():
    assert set(PROVIDERS) == {"local", *_BUILTIN_PROVIDERS}
    with pytest.raises(InputError, match="pip install langchain-cohere"):
        Graph(start="a", nodes={"a": {"use": "respond", "next": "end"}}).run("Hi", model="cohere:command")


def test_the_docs_name_one_model_of_openais_and_its_sdk_knows_it():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*/*.md")]

    assert {name for page in pages for name in re.findall(r"openai:gpt[\w.-]*\w", page.read_text("utf-8"))} == {EXAMPLE}
    assert EXAMPLE.partition(":")[2] in get_args(ChatModel)


@pytest.mark.parametrize(
    ("written", "calls"),
    [
        ('[{"arguments": {"order": "A7"}, "name": "look"}]', 1),
        ('<tool_call>\n{"name": "look", "arguments": {"order": "A7"}}\n</tool_call>', 1),
        ('You could send {"name": "look", "arguments": {"order": "A7"}}', 0),
        ('{"name": "Ana", "arguments": {"order": "A7"}}', 0),
    ],
)
def test_a_reply_that_is_only_a_tool_call_which_the_server_did_not_parse_is_obeyed(endpoint, written, calls):
    endpoint.script(text=[written, "It has shipped."])

    run = one_node("respond", {"rounds": 2}, tools={"look": lambda order: "shipped"}).run("A7?", model="openai:m")

    assert (run.usage.tool_calls, run.answer) == (calls, "It has shipped." if calls else written)
