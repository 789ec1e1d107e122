"""Compaction of a transcript: from Python, the command, and LangChain."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

import cogloom
from cogloom import InputError, ModelError, ScriptedModel, compact
from cogloom.compaction.exact import Value, listing, read_listing
from cogloom.middleware import CompactionMiddleware
from support.endpoint import error, tool_calls
from support.shell import cli, cli_json, write
from support.transcripts import STATE, SYSTEM, calling, chatter, is_paired, said, text_in

STRATEGIES = ["none", "prompt-stripping", "naive-summary", "structured-state", "hierarchical-summary", "hybrid-ledger"]


def summariser(text="They talked."):
    return ScriptedModel(text=text, ConversationState=STATE, Ledger=STATE | {"ledger": ["First they met."]})


texts = st.builds(
    lambda text, times: text * times,
    st.text(max_size=20) | st.sampled_from(["order A-17 costs $4.50 ", '{"id": "x9"} ', "Never do that. ", "長い"]),
    st.sampled_from([0, 1, 5, 200]),
)
calls = st.lists(st.tuples(st.sampled_from("ab"), texts, texts), min_size=1, max_size=4).map(
    lambda each: calling(*each)
)
turns = st.builds(lambda role, text: [said(role, text)], st.sampled_from(["user", "assistant"]), texts)
transcripts = st.lists(calls | turns, max_size=14).map(lambda units: [SYSTEM, *(m for unit in units for m in unit)])


@settings(max_examples=120)
@given(transcripts, st.integers(30, 1500))
def test_checked_keeps_to_any_budget_and_keeps_calls_paired_or_says_that_it_cannot(messages, budget):
    try:
        made = compact(messages, budget=budget)
    except InputError:
        assert budget < 450
        return
    assert made.compacted_tokens <= budget
    assert len(json.dumps(made.messages, ensure_ascii=False)) / 4 <= budget
    assert made.messages[0] == SYSTEM
    assert is_paired(made.messages) is True
    assert compact(made.messages, budget=budget).messages == made.messages


@settings(max_examples=40)
@given(transcripts, st.sampled_from(STRATEGIES), st.integers(1, 8))
def test_a_cut_at_any_point_among_parallel_calls_leaves_them_paired(messages, strategy, keep_last):
    made = compact(messages, strategy=strategy, keep_last=keep_last, model=summariser())
    assert made.messages[0] == SYSTEM
    assert is_paired(made.messages) is True
    assert made.error is None
    assert made.messages[-keep_last:][1:] == messages[-keep_last:][1:]


def test_the_six_strategies_differ_and_put_nothing_in_the_system_role():
    messages = [SYSTEM, said("user", "Hello!  [thought: hm] I   need a lamp."), *chatter(12)]
    models = {name: summariser(lambda request: f"Read {len(str(request))}.") for name in STRATEGIES}
    made = {name: compact(messages, strategy=name, model=models[name]).messages for name in STRATEGIES}
    assert len({json.dumps(each) for each in made.values()}) == 6
    assert all(
        each[-6:] == messages[-6:] and [m for m in each if m["role"] == "system"] == [SYSTEM] for each in made.values()
    )
    assert (made["none"], made["prompt-stripping"][1]["content"]) == (messages, "I need a lamp.")
    assert [len(model.requests) for model in models.values()] == [0, 0, 1, 1, 2, 1]
    assert "Forbidden behaviours:" in text_in(made["structured-state"])
    assert "they met" in text_in(made["hybrid-ledger"])


def test_summaries_of_chunks_are_rolled_up_until_they_fit():
    model = summariser("word " * 60)
    made = compact([SYSTEM, *chatter(43)], strategy="hierarchical-summary", budget=400, model=model)
    assert len(model.requests) == 8 + 2
    assert made.compacted_tokens <= 400


def test_old_tool_output_is_masked_before_anything_is_summarised():
    rows = json.dumps([{"sku": f"LMP-{n}", "blurb": "a very fine lamp for any room " * 20} for n in range(8)])
    messages, model = [SYSTEM, said("user", "Lamps?"), *calling(("a", "", rows)), *chatter(3)], summariser()
    made = compact(messages, budget=600, model=model)
    assert (model.requests, made.missing, len(made.messages)) == ([], [], len(messages))
    assert made.messages[3]["content"].startswith("[Masked. It held: sku: LMP-0, LMP-1")


@pytest.mark.parametrize("reply", ["", ModelError("the server is on fire")], ids=["nothing", "failure"])
@pytest.mark.parametrize("strategy", ["checked", "naive-summary", "hierarchical-summary"])
def test_a_summariser_that_fails_loses_nothing_and_its_error_is_no_summary(strategy, reply):
    messages = [SYSTEM, *chatter(2), said("user", "It is order ZX-4471."), *chatter(30)]
    made = compact(messages, strategy=strategy, budget=700, model=summariser(reply))
    assert "ZX-4471" in text_in(made.messages)
    assert "fire" not in text_in(made.messages)
    assert made.error
    assert made.messages == messages or strategy == "checked"


def test_state_that_is_not_json_does_not_become_an_empty_state():
    messages = [SYSTEM, *chatter(8)]
    assert (
        compact(messages, strategy="structured-state", model=ScriptedModel(ConversationState="no")).messages == messages
    )


def test_five_useless_summaries_leave_what_is_pinned_word_for_word_and_every_exact_value():
    fixed = ["Move the billing service to the new cluster.", "Never restart the database.", "Be kind."]
    fixed.append("My plan:\n1. Copy the data\n- slowly\n2. Switch over")
    values = [
        "INV-20931",
        "/srv/billing/main.cfg",
        "$12,400.50",
        "14 March 2027",
        "Oyelaran Whitcombe",
        "ops@example.org",
    ]
    messages = [SYSTEM, said("user", fixed[0]), said("assistant", fixed[3]), said("user", f"Good. {fixed[1]}")]
    messages += calling(("a", "", "See " + " and then ".join(values) + ". " + "Lorem ipsum. " * 90))
    for _ in range(5):
        model = summariser("Things were discussed.")
        messages = compact([*messages, *chatter(25)], budget=800, pin=fixed[2], model=model).messages
        assert len(model.requests) == 1
    assert messages[0] == SYSTEM
    assert [text for text in [*fixed, *values] if text not in text_in(messages)] == []


def test_a_summary_that_invents_a_value_is_dropped():
    made = compact([SYSTEM, *chatter(30)], budget=700, model=summariser("The order was QQ-991."))
    assert "QQ-991" not in text_in(made.messages)
    assert "QQ-991" in made.error


def test_the_last_result_is_cut_to_fit_and_keeps_its_identifiers():
    log = "all is well in the engine room\n" * 3000
    made = compact(
        [SYSTEM, said("user", "Read it."), *calling(("a", "", f"{log}fault E-7741 at /dev/sdb1\n{log}"))], budget=500
    )
    assert made.missing == []
    assert made.messages[1]["content"] == "Read it."
    assert made.compacted_tokens <= 500


def test_pinned_text_that_cannot_fit_is_a_clear_error():
    with pytest.raises(InputError, match=r"need [\d,]+ tokens, and the budget is 100"):
        compact([SYSTEM, *chatter(9)], budget=100, pin="Mind this. " * 100)


def test_unpaired_input_is_mended():
    call, result = calling(("a", "", "found"))
    made = compact([result, call, said("user", "Well?")])
    assert is_paired(made.messages) is True
    assert "found" in text_in(made.messages)


def test_the_command_takes_a_transcript_in_any_usual_wrapping_and_a_strategy_of_ones_own():
    messages = [SYSTEM, *chatter(30)]
    forms = [
        json.dumps(messages),
        json.dumps({"model": "m", "messages": messages}),
        "\n".join(map(json.dumps, messages)),
    ]
    first, *others = (cli_json("compact", write("t.json", form), "--budget", 500) for form in forms)
    assert others == [first, first]
    assert first["compacted_tokens"] <= 500 < first["original_tokens"]
    write("mine.py", "def count(messages):\n    return f'{len(messages)} messages went.'")
    no_model = {"COGLOOM_CACHE": "empty", "HF_HUB_OFFLINE": "1"}
    assert "54 messages went." in cli("compact", "t.json", "--strategy", "mine.py:count", **no_model).stdout


@pytest.mark.parametrize(("strategy", "notices"), [("naive-summary", 1), ("Naive-Summary", 1), ("mine.py:summary", 0)])
def test_the_command_announces_the_embedded_model_only_if_the_strategy_opens_it(strategy, notices):
    write("mine.py", "def summary(messages):\n    return 'They went.'")
    transcript = write("t.json", json.dumps([SYSTEM, *chatter(30)]))
    result = cli("compact", transcript, "--strategy", strategy, COGLOOM_CACHE="empty", HF_HUB_OFFLINE="1")
    assert result.stderr.count("No model is named") == notices


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ('[{"role": "user"}, {"content": "x"}]', [], 't.json: message 2 needs a "role"'),
        ("[[], []]", [], "holds 2 conversations"),
        ("[]", ["--strategy", "naive"], "naive-summary"),
    ],
)
def test_the_command_names_what_is_wrong(text, flags, words):
    result = cli("compact", write("t.json", text), *flags)
    assert result.returncode == 2
    assert words in result.stderr


def test_a_plain_langchain_agent_stays_in_budget_and_survives_an_overflow(endpoint):
    def fetch(page: int) -> str:
        """Fetches a page."""
        return f"ref PG-{page}77 " + "and so on " * 2000

    replies = [tool_calls(("c", "fetch", json.dumps({"page": page}))) for page in (1, 2, 3)]
    endpoint.script(text=[*replies, error(400, "maximum context length exceeded"), "Done."])
    model = ChatOpenAI(model="m", base_url=endpoint.url, api_key="none")
    agent = create_agent(model, [fetch], system_prompt="Be exact.", middleware=[CompactionMiddleware(900)])
    kept = agent.invoke({"messages": [said("user", "Fetch three pages.")]})["messages"]
    assert kept[-1].content == "Done."
    assert len(kept[2].content) > 20_000
    assert all(
        len(json.dumps(r["messages"] + r["tools"])) / 4 <= 900 and is_paired(r["messages"]) for r in endpoint.requests
    )
    assert all(f"PG-{page}77" in text_in(endpoint.requests[-1]["messages"]) for page in (1, 2, 3))


@given(
    st.lists(
        st.tuples(st.text("ab: ;,", max_size=6), st.text("a1-: ;,=$", min_size=1).map(str.strip).filter(bool)),
        max_size=6,
    )
)
def test_a_listing_of_values_reads_back_as_it_was(pairs):
    values = [Value(" ".join(text.split()), label, 0) for label, text in pairs]
    assert sorted(value.text for value in read_listing(listing(values))) == sorted(value.text for value in values)


@pytest.mark.parametrize(
    "value",
    ["-1250.00", "-$45.10", "1.234,56 €", "350 CHF", "2.5 mg", "/home/me/My Files/a b.txt", "Иван Петров", "ZX4471"],
)
def test_a_value_survives_whole_through_a_mask_and_two_evictions(value):
    text = f"订单号为{value}已发货" if value == "ZX4471" else f"it was {value} then"
    messages = [SYSTEM, said("user", "look it up for me now"), *calling(("a", "", f"{text} {'and so on ' * 300}"))]
    for turns in (2, 30, 30):
        made = compact([*messages, *chatter(turns)], budget=500)
        messages = made.messages
        assert value in text_in(messages)
        assert made.missing == []


def test_rules_in_a_long_task_are_pinned_however_they_are_laid_out():
    rules = ["Never push to main", "**Always** run the tests.", "no new deps", "You can't touch prod."]
    filler = "The service has grown over the years and it shows. " * 60
    task = f"Fix the build. {filler}\n- {rules[0]}\n{rules[1]}\nConstraints:\n- {rules[2]}\n\n{rules[3]} {filler}"
    work = [message for _ in range(12) for message in calling(("a", "ls", "some files " * 40))]
    made = compact([SYSTEM, said("user", task), *work], budget=900)
    assert [rule for rule in rules if rule not in text_in(made.messages)] == []


def test_pictures_go_before_the_question_does():
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    made = compact([said("user", [{"type": "text", "text": "compare these"}, picture, picture, picture])], budget=2000)
    assert [part["type"] for part in made.messages[-1]["content"]] == ["text", "image_url", "image_url", "text"]
    assert made.compacted_tokens <= 2000


def test_what_is_pinned_stays_when_masking_is_enough():
    messages = [said("user", "Go."), *calling(("a", "", "deploy on tuesdays " + "la " * 3000)), *chatter(1)]
    assert "deploy on tuesdays" in text_in(compact(messages, budget=400, pin="deploy on tuesdays").messages)


def test_the_middleware_keeps_a_calls_reasoning_even_where_it_cuts_the_call():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    call = {"name": "save", "args": {"page": "word " * 2000}, "id": "c1"}
    made = AIMessage([thinking], tool_calls=[call], additional_kwargs={"reasoning_content": "Hm."}, id="own")
    messages, sent = [HumanMessage("Save it."), made, ToolMessage("Saved.", tool_call_id="c1")], []

    request = ModelRequest(model=FakeListChatModel(responses=["x"]), messages=messages, tools=[])
    CompactionMiddleware(400).wrap_model_call(request, sent.append)

    kept = sent[0].messages[-2]
    assert (kept.id, kept.content[0], kept.additional_kwargs) == ("own", thinking, {"reasoning_content": "Hm."})
    assert len(str(kept.tool_calls)) < 2000


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("strategy", ["naive-summary", "hierarchical-summary", "structured-state", "hybrid-ledger"])
def test_a_history_larger_than_the_window_is_summarised_in_pieces(endpoint, strategy, is_declared):
    def summary(request):
        if len(text := str(request["messages"])) > 16_000:
            return error(400, "The prompt is too long.")
        codes = sorted(set(re.findall(r"K\d+X", text)))
        lists = dict.fromkeys(["decisions", "pending_actions", "forbidden_behaviours", "entities", "ledger"], ())
        return lists | {"facts": codes} if "response_format" in request else " ".join(codes) or "Nothing."

    endpoint.script(any=summary)
    history = [said("user", f"{'plain log line ' * (4000 if at == 9 else 40)}K{at}X") for at in range(30)]
    model = {"model": "openai:m", **({"context_window": 4000} if is_declared else {})}

    made = cogloom.compact(history, strategy=strategy, budget=1500, keep_last=1, model=model)

    assert (made.error, [at for at in range(30) if f"K{at}X" not in str(made.messages)]) == (None, [])
