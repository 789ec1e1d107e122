"""What one provider does in its own way is handled as that provider means it."""

import json
import threading

import pytest
from langchain_anthropic import ChatAnthropic

import cogloom
from support import dialects
from support.agents import one_node
from support.dialects import Said, aws_frame
from support.endpoint import Raw, Stream, delta, error
from support.kinds import KEY, KINDS, Provider, streamed
from support.providers import stock

SEARCH = {"type": "web_search_20250305", "name": "web_search"}


@pytest.fixture
def provider(request, endpoint, monkeypatch):
    return Provider(request.param, endpoint, monkeypatch)


def of(*kinds):
    return pytest.mark.parametrize("provider", kinds, indirect=True)


def caller(**keys):
    return one_node("respond", {"rounds": 2}, tools={"stock": stock}, **keys)


def stream(graph, model):
    return streamed(graph, model)[-1]


def claude(provider, **keys):
    return ChatAnthropic(model="claude-sonnet-5-6", base_url=provider.model()["base_url"], api_key=KEY, **keys)


@pytest.mark.parametrize(
    ("provider", "end"),
    [
        ("anthropic", "schema_enforcement_failed"),
        ("bedrock", "malformed_tool_use"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
        ("chat", "function_call_filter: MALFORMED_FUNCTION_CALL"),
    ],
    indirect=["provider"],
)
def test_a_malformed_reply_is_paid_for_and_asked_for_again_and_its_call_is_not_made(provider, end):
    provider.says(Said(call=("stock", {"item": "Aurora"}), end=end), Said("Hello."))

    run = caller().run("Hi", model=provider.model())

    assert run.answer == "Hello."
    assert run.usage.tool_calls == 0
    assert run.usage.input_tokens == 80


@of("gemini")
def test_replies_that_are_all_malformed_fail_the_run_and_are_counted(provider):
    provider.says(Said(end="MALFORMED_FUNCTION_CALL"))

    run = caller().run("Hi", model=provider.model(retries=1))

    assert "malformed" in run.reason
    assert run.usage.input_tokens == 80


@of("anthropic")
@pytest.mark.parametrize("streams", [False, True])
def test_a_paused_turn_is_sent_back_and_goes_on(provider, streams):
    provider.says(Said("Searching. ", thinks=True, end="pause_turn"), Said("It is 42."))

    run = stream(caller(), provider.model()) if streams else caller().run("Hi", model=provider.model())

    sent_back = provider.requests[1]["messages"][-1]
    assert run.answer == "Searching. It is 42."
    assert [block["type"] for block in sent_back["content"]] == ["thinking", "text"]


@of("anthropic")
def test_a_turn_that_never_stops_pausing_is_no_answer(provider):
    provider.says(Said("Searching. ", end="pause_turn"))

    run = one_node("prompt", {"prompt": "{{ input }}"}).run("Hi", model=provider.model())

    assert run.status == "failed"
    assert run.usage.input_tokens == 40 * len(provider.requests)


@of("anthropic")
def test_the_cap_that_chat_anthropic_fills_in_does_not_keep_small_calls_apart(provider):
    all_arrived = threading.Barrier(4, timeout=30)

    def answer(request):
        all_arrived.wait()
        return dialects.anthropic(Said("Hello."), request)

    provider.says(answer)
    nodes = {name: {"use": "prompt", "with": {"prompt": name, "into": name}, "next": "end"} for name in "abcd"}
    state = {name: {"type": "string"} for name in nodes}
    graph = cogloom.Graph(state=state, limits={"tokens": 200_000}, start=list(nodes), nodes=nodes)

    run = graph.run("Hi", model={"use": claude(provider), "retries": 0})

    assert run.status == "completed"


@of("anthropic")
def test_a_cap_that_the_user_gave_chat_anthropic_stands(provider):
    provider.says(Said("Hello."))

    caller().run("Hi", model={"use": claude(provider, max_tokens=70_000)})

    assert provider.caps == [70_000]


@of("anthropic")
@pytest.mark.parametrize("way", ["bound", "model_kwargs", "extra_body"])
def test_a_providers_own_tools_are_offered_beside_the_graphs(provider, way):
    provider.says(Said("Hello."))
    models = {
        "bound": {"use": claude(provider).bind_tools([SEARCH])},
        "model_kwargs": {"use": claude(provider, model_kwargs={"tools": [SEARCH]})},
        "extra_body": provider.model(request={"extra_body": {"tools": [SEARCH]}}),
    }

    caller().run("Hi", model=models[way])

    assert [tool["name"] for tool in provider.requests[0]["tools"]] == ["stock", "web_search"]


@of("responses")
def test_openais_own_tools_are_offered_beside_the_graphs(provider):
    provider.says(Said("Hello."))

    caller().run("Hi", model=provider.model(request={"extra_body": {"tools": [{"type": "web_search"}]}}))

    assert [tool["type"] for tool in provider.requests[0]["tools"]] == ["function", "web_search"]


@of("anthropic", "bedrock")
def test_a_schema_with_free_fields_is_told_in_words_since_the_provider_would_leave_them_out(provider):
    provider.says(Said('{"stock": {"lamps": 3}}'))
    schema = {"type": "object", "properties": {"stock": {"type": "object"}}, "required": ["stock"]}

    run = one_node("prompt", {"prompt": "Count.", "schema": schema}, output="result").run("Hi", model=provider.model())

    (sent,) = provider.requests
    assert run.output == {"stock": {"lamps": 3}}
    assert not sent.keys() & {"output_config", "outputConfig"}


@of("langchain responses")
def test_a_langchain_model_does_not_have_its_response_stored(provider):
    provider.says(Said("Hello."))

    caller().run("Hi", model=provider.model())

    assert provider.requests[0]["store"] is False


@pytest.mark.parametrize("deployment", ["gpt-6.1-terra", "production"])
def test_azure_is_asked_for_tools_on_responses_and_stores_nothing(endpoint, monkeypatch, deployment):
    def answer(request):
        if "input" in request:
            return dialects.responses(Said("Hello."), request)
        return error(400, "Function tools are not supported for this model here. Use /v1/responses.")

    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    monkeypatch.delenv("OPENAI_BASE_URL")
    endpoint.served |= {"/openai/responses", f"/openai/deployments/{deployment}/chat/completions"}
    endpoint.script(any=answer)
    model = {"model": f"azure_openai:{deployment}", "base_url": endpoint.url.removesuffix("/v1"), "api_key": KEY}

    run = caller().run("Hi", model=model)

    assert run.answer == "Hello."
    assert endpoint.requests[-1]["tools"][0]["name"] == "stock"
    assert endpoint.requests[-1]["store"] is False


def failed_response(code):
    failure = {"code": code, "message": "It was blocked."}
    response = {"id": "r", "object": "response", "status": "failed", "output": [], "error": failure}
    return Stream([{"type": "response.failed", "response": response}])


def error_event(code):
    return Stream([{"type": "error", "error": {"type": code, "message": "It went wrong."}}])


def aws_exception(name, message):
    return Raw(aws_frame(name, {"message": message}, "exception"))


@pytest.mark.parametrize(
    ("provider", "fault", "is_passing"),
    [
        *(
            (kind, failed_response(code), code == "server_error")
            for kind in ("responses", "langchain responses")
            for code in ("server_error", "invalid_prompt", "invalid_image", "misalignment_policy_violation")
        ),
        *((kind, error_event("insufficient_quota"), False) for kind in KINDS if kind.endswith(("chat", "responses"))),
        ("anthropic", error_event("overloaded_error"), True),
        ("anthropic", error_event("api_error"), True),
        ("anthropic", error_event("billing_error"), False),
        ("bedrock", aws_exception("throttlingException", "Too many tokens."), True),
        ("bedrock", aws_exception("modelStreamErrorException", "It broke."), True),
        ("bedrock", aws_exception("validationException", "It is malformed."), False),
    ],
    indirect=["provider"],
)
def test_an_error_inside_a_stream_is_retried_only_if_its_code_says_that_it_may_pass(provider, fault, is_passing):
    provider.endpoint.script(any=[fault, lambda request: KINDS[provider.kind][0](Said("Hello."), request)])

    run = stream(one_node("respond"), provider.model())

    assert run.status == ("completed" if is_passing else "failed")
    assert len(provider.requests) == (2 if is_passing else 1)


def test_a_stream_that_breaks_off_is_counted_as_an_estimate(endpoint):
    endpoint.script(any=[Stream([delta(content="Half a reply")]), "Hello."])

    events = streamed(one_node("respond"), None)

    (tokens,) = [event.tokens for event in events if event.type == "model_called"]
    assert tokens.output > 5
    assert tokens.estimated


@of("gemini")
def test_a_quota_for_the_day_is_not_waited_for(provider):
    details = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]
    provider.endpoint.script(
        any=Raw(json.dumps({"error": {"code": 429, "message": "Over quota.", "details": details}}), 429)
    )

    run = caller().run("Hi", model=provider.model())

    assert "quota is spent" in run.reason
    assert len(provider.requests) == 1
