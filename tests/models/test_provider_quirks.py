"""What one provider does in its own way is handled as that provider means it."""

import json
import threading

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrock, ChatBedrockConverse
from langchain_core.language_models import GenericFakeChatModel
from langchain_google_genai import ChatGoogleGenerativeAI

import cogloom
from support import dialects
from support.agents import one_node
from support.dialects import Said, aws_frame
from support.endpoint import Raw, Stream, delta, error
from support.kinds import CLAUDE_ON_BEDROCK, KEY, KINDS, Provider, langchain, streamed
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
        *((kind, error_event("unheard_of"), True) for kind in ("anthropic", "chat", "langchain chat")),
        ("ollama", Raw('{"error": "The runner stopped."}\n'), True),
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


def count(model):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    return one_node("prompt", {"prompt": "Count.", "schema": schema}, output="result").run("Hi", model=model)


def on_bedrock(provider, name, kind=ChatBedrockConverse, **keys):
    provider.endpoint.served |= {f"/model/{name}/converse", f"/model/{name}/invoke"}
    return kind(model=name, endpoint_url=provider.endpoint.url.removesuffix("/v1"), **keys)


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ("anthropic", "'m' does not support output format."),
        ("bedrock", "The model returned the following errors: output_config.format: Extra inputs are not permitted"),
        ("bedrock", "This model doesn't support the outputConfig field. Remove outputConfig and try again."),
    ],
    indirect=["provider"],
)
def test_a_model_that_refuses_structured_output_is_told_the_schema_in_words(provider, words):
    provider.says(error(400, words), Said('{"n": 3}'))

    run = count(provider.model())

    assert run.output == {"n": 3}
    assert "JSON Schema" in json.dumps(provider.requests[1]["system"])


@of("bedrock")
def test_a_model_that_is_listed_without_structured_output_is_not_asked_for_it(provider):
    provider.says(Said('{"n": 3}'))
    llama = on_bedrock(provider, "meta.llama3-3-70b", profile={"structured_output": False})

    run = count({"use": llama})

    assert run.output == {"n": 3}
    assert "outputConfig" not in provider.requests[0]


@of("anthropic")
def test_a_model_that_cannot_be_forced_to_call_the_schema_is_told_it_in_words(provider):
    provider.says(Said('{"n": 3}'))

    run = count({"use": on_bedrock(provider, "us.anthropic.claude-sonnet-5-6", ChatBedrock)})

    assert run.output == {"n": 3}
    assert run.usage.input_tokens > 40


@of("anthropic")
def test_chat_bedrock_marks_a_tools_result_and_not_the_text_inside_it(provider):
    provider.says(Said(call=("stock", {"item": "Aurora"})), Said("Hello."))

    caller().run("Hi", model={"use": on_bedrock(provider, CLAUDE_ON_BEDROCK, ChatBedrock)})

    (result,) = provider.requests[1]["messages"][-1]["content"]
    assert result["tool_use_id"] == "call_1"
    assert "cache_control" in result
    assert "cache_control" not in json.dumps(result["content"])


@of("bedrock")
def test_chat_bedrock_is_asked_to_cache_when_it_uses_converse(provider):
    provider.says(Said("Hello."))

    caller().run("Hi", model={"use": on_bedrock(provider, CLAUDE_ON_BEDROCK, ChatBedrock, beta_use_converse_api=True)})

    assert "cachePoint" in provider.requests[0]["system"][-1]


@of("bedrock")
def test_bedrock_is_sent_the_reasoning_effort(provider):
    provider.says(Said("Hello."))
    model = on_bedrock(provider, "us.anthropic.claude-sonnet-5-6")

    caller().run("Hi", model={"use": model, "request": {"reasoning_effort": "low"}})

    assert provider.requests[0]["additionalModelRequestFields"]["output_config"] == {"effort": "low"}


@of("bedrock")
def test_a_model_that_refuses_system_messages_gets_its_instructions_from_the_user(provider):
    provider.says(error(400, "This model doesn't support system messages."), Said("Hello."))

    run = caller().run("Hi", model=provider.model())

    assert run.answer == "Hello."
    assert provider.requests[1]["system"] == []


@of("bedrock")
def test_novas_own_tools_do_not_displace_the_graphs(provider):
    provider.says(Said("Hello."))

    caller().run("Hi", model={"use": on_bedrock(provider, "us.amazon.nova-premier").bind_tools(["nova_grounding"])})

    ours, own = provider.requests[0]["toolConfig"]["tools"]
    assert ours["toolSpec"]["name"] == "stock"
    assert own == {"systemTool": {"name": "nova_grounding"}}


@of("gemini")
def test_geminis_own_tools_are_offered_beside_the_graphs(provider):
    provider.says(Said("Hello."))
    gemini = ChatGoogleGenerativeAI(model="m", base_url=provider.model()["base_url"], api_key=KEY)

    caller().run("Hi", model={"use": gemini.bind_tools([{"google_search": {}}])})

    assert {kind for tool in provider.requests[0]["tools"] for kind in tool} == {"functionDeclarations", "googleSearch"}


THINKING = {"thinking": {"type": "enabled", "budget_tokens": 10_000}}


@of("anthropic", "bedrock")
def test_the_cap_leaves_room_above_a_budget_for_thinking(provider):
    provider.says(Said("Hello."))
    model = provider.model(request={"extra_body": THINKING})
    if provider.kind == "bedrock":
        model = {"use": on_bedrock(provider, CLAUDE_ON_BEDROCK, additional_model_request_fields=THINKING)}

    caller().run("Hi", model=model)

    assert provider.caps[0] > 10_000


@of("anthropic")
def test_a_paused_turn_does_not_go_on_with_a_cap_below_its_budget_for_thinking(provider):
    provider.says(Said("Searching. ", end="pause_turn", usage={"output_tokens": 3000}), Said("It is 42."))
    model = provider.model(request={"max_tokens": 12_000, "extra_body": THINKING})

    run = one_node("prompt", {"prompt": "{{ input }}"}).run("Hi", model=model)

    assert run.status == "failed"
    assert provider.caps == [12_000]


@pytest.mark.parametrize("thinking", [True, "enabled", {"type": "enabled", "budget_tokens": None}])
def test_a_model_may_have_a_thinking_setting_of_any_form(thinking):
    class Thinker(GenericFakeChatModel):
        thinking: object

    run = one_node("respond").run("Hi", model={"use": Thinker(messages=iter(["Hello."]), thinking=thinking)})

    assert run.answer == "Hello."


@of("chat")
def test_a_langchain_fallback_is_not_sent_a_cap_above_its_own_most(provider):
    provider.says(error(529, "Overloaded"), Said("Hello."))
    url = provider.endpoint.url
    first = ChatAnthropic(model="claude-sonnet-5-6", base_url=url.removesuffix("/v1"), api_key=KEY, max_retries=0)

    caller().run("Hi", model={"use": first.with_fallbacks([langchain(url, profile={"max_output_tokens": 16_384})])})

    assert provider.caps == [32_768, 16_384]


@of("chat")
@pytest.mark.parametrize("words", ["billing_error", "invalid_image", "the context window"])
def test_a_reply_that_an_error_quotes_is_not_taken_for_the_servers_words(provider, words):
    failure = {"message": "Failed to generate JSON.", "code": "json_validate_failed", "failed_generation": words}
    provider.says(Raw({"error": failure}, 400), Said("Hello."))

    run = caller().run("Hi", model=provider.model())

    assert run.answer == "Hello."
    assert provider.requests[1] == provider.requests[0]
