"""A conversation over the chat API has a thread's guards, and callers share nothing that is not theirs."""

import base64
import json
import os
import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cogloom.util.secrets import Secrets
from support.endpoint import Endpoint, error, tool_calls
from support.serving import eventually, served

KEY = "sk-live-0123456789abcdef"
TOOLS = """
import time
from pathlib import Path

def refund(order: str, api_key: str) -> str:
    "Pays an order back."
    with Path(__file__).with_name("paid.txt").open("a") as file:
        print(order, file=file)
    while order.startswith("slow") and not Path(__file__).with_name(order).exists():
        time.sleep(0.02)
    if order.startswith("lost"):
        raise TimeoutError("read timed out")
    return "paid"

def is_big(order):
    return order.startswith("big")
"""
SHOP = """
tools:
  refund: {use: "tools.py:refund", with: {api_key: "${SHOP_API_KEY}"}, approval: {by: WHO, when: "tools.py:is_big"}}
start: answer
nodes: {answer: {use: respond, with: {rounds: 2}, next: end}}
"""
GRAPHS = {
    "shop": SHOP.replace("WHO", "user"),
    "strict": SHOP.replace("WHO", "operator"),
    "diary": "start: recall\nnodes: {recall: {use: recall, next: answer}, answer: {use: respond, next: end}}",
    "worker": "start: work\nnodes: {work: {use: execute, next: end}}",
    "edited": """
start: answer
nodes:
  answer: {use: respond, next: check}
  check: {use: review, with: {key: answer}, routes: {approved: end, revise: end, rejected: end}}
""",
}


def clerk(request):
    """Refunds the last order that was named, whatever it is told."""
    last, text = request["messages"][-1], str([each for each in request["messages"] if each["role"] == "user"])
    orders = re.findall(r"\b[a-z]+-[0-9a-f]{6}\b", text)
    if last["role"] == "tool":
        return error(400, "down") if "crash" in orders[-1] else f"I got: {last['content']}"
    if orders and request.get("tools"):
        return tool_calls(("1", "refund", json.dumps({"order": orders[-1]})))
    return f"The key is {KEY}." if "key" in text else "A draft."


class Server:
    def __init__(self, folder, client, endpoint):
        self.folder, self.client, self.endpoint = folder, client, endpoint

    def paid(self, order):
        file = self.folder / "paid.txt"
        return file.read_text().split().count(order) if file.exists() else 0

    def post(self, *texts, graph="shop", headers=None, **fields):
        """The texts are the user's and the assistant's in turn."""
        messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        return self.client.post(
            "/v1/chat/completions", json={"model": graph, "messages": messages, **fields}, headers=headers
        )

    def chat(self, *texts, **fields):
        body = self.post(*texts, **fields).raise_for_status().json()
        return body["choices"][0]["message"]["content"], body.get("cogloom")

    @property
    def last_prompt(self):
        return str(self.endpoint.requests[-1]["messages"])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for the whole module, since each test has users and orders of its own."""
    folder = tmp_path_factory.mktemp("chats")
    Path(folder, "tools.py").write_text(TOOLS)
    for name, text in GRAPHS.items():
        Path(folder, f"{name}.yaml").write_text(text)
    with ExitStack() as stack:
        endpoint = stack.enter_context(Endpoint())
        endpoint.script(text=clerk)
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(("COGLOOM_", "OPENAI_"))]:
                patch.delenv(name)
            settings = {"COGLOOM_HOME": str(folder / "home"), "OPENAI_BASE_URL": endpoint.url, "SHOP_API_KEY": KEY}
            for name, value in (settings | {"COGLOOM_MODEL": "openai:m", "COGLOOM_EMBEDDER": "openai:e"}).items():
                patch.setenv(name, value)
            client = stack.enter_context(served(*(folder / f"{name}.yaml" for name in GRAPHS)))
        yield Server(folder, client, endpoint)


def new(kind):
    return f"{kind}-{secrets.token_hex(3)}"


@pytest.fixture
def ana():
    return secrets.token_hex(4)


@pytest.mark.parametrize("is_named", [True, False], ids=["named", "unnamed"])
def test_try_again_does_not_repeat_an_unknown_outcome_and_a_yes_cannot_settle_it(server, ana, is_named):
    order, user = new("lost"), ana if is_named else None
    said = [f"Refund {order}"]
    said += [server.chat(*said, user=user)[0], "Try again"]

    reply, run = server.chat(*said, user=user)
    _, after_yes = server.chat(*said, reply, "yes", user=user)

    assert [pending["kind"] for pending in run["pending"]] == ["unknown_outcome"]
    assert (after_yes["run_id"], after_yes["status"]) == (run["run_id"], "waiting")
    assert server.paid(order) == 1


@pytest.mark.parametrize("is_named", [True, False], ids=["named", "unnamed"])
def test_the_sdks_own_retries_join_the_run(server, ana, is_named):
    order = new("slow")
    client = openai.OpenAI(base_url=f"{server.client.base_url}/v1", api_key="none", timeout=1, max_retries=2)

    with pytest.raises(openai.APITimeoutError):
        client.chat.completions.create(
            model="shop", messages=[{"role": "user", "content": order}], **{"user": ana} if is_named else {}
        )
    (server.folder / order).touch()

    assert server.post(order, headers={"x-stainless-retry-count": "3"}, user=ana if is_named else None).is_success
    assert server.paid(order) == 1


@pytest.mark.parametrize(("is_named", "runs"), [(True, 1), (False, 2)], ids=["named", "unnamed"])
def test_only_a_named_callers_identical_request_joins_an_unfinished_run(server, ana, is_named, runs):
    order, user = new("big"), ana if is_named else None

    assert len({server.chat(order, user=user)[1]["run_id"] for _ in range(2)}) == runs


def test_an_unnamed_caller_who_sends_a_first_message_again_is_asked_before_its_action_is_repeated(server):
    order = new("small")
    server.chat(f"Refund {order}")

    _, second = server.chat(f"Refund {order}")

    assert second["status"] == "waiting"
    assert server.paid(order) == 1


@pytest.mark.parametrize("again", ["Refund {}", "Please refund {}"], ids=["a regeneration", "an edit"])
@pytest.mark.parametrize("before", [[], ["Hello", "Hi there."]], ids=["the first turn", "a later turn"])
def test_another_version_of_a_turn_is_told_what_was_done_and_repeats_it_only_on_a_yes(server, ana, again, before):
    order = new("small")
    _, first = server.chat(*before, f"Refund {order}", user=ana)
    said = [*before, again.format(order)]

    reply, second = server.chat(*said, user=ana)
    assert second["run_id"] != first["run_id"]
    assert "That is done" in server.last_prompt
    assert (second["status"], server.paid(order)) == ("waiting", 1)

    assert server.chat(*said, reply, "Yes, please.", user=ana)[0] == "I got: paid"
    assert server.paid(order) == 2


def test_an_edit_that_arrives_while_the_first_version_acts_does_not_act_too(server, ana):
    order = new("slow")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.chat, f"Refund {order}", user=ana)
        eventually(lambda: server.paid(order))
        second = pool.submit(server.chat, f"Do refund {order}", user=ana)
        eventually(lambda: "Do refund" in server.last_prompt)
        (server.folder / order).touch()

    assert [each.result()[1]["status"] for each in (first, second)] == ["completed", "waiting"]
    assert server.paid(order) == 1


def test_a_turn_that_failed_after_its_action_is_not_made_again(server, ana):
    order = new("crash")
    assert server.post(order, user=ana).status_code == 424
    messages = [{"role": "user", "content": text} for text in (order, "Try again")]

    assert server.chat(messages=messages, user=ana)[1]["status"] == "waiting"
    assert server.paid(order) == 1


def test_a_user_who_has_heard_that_it_was_done_may_ask_for_it_again(server, ana):
    order = new("small")
    reply, _ = server.chat(order, user=ana)

    assert server.chat(order, reply, "And once more", user=ana)[1]["status"] == "completed"
    assert server.paid(order) == 2


@pytest.mark.parametrize("is_named", [True, False], ids=["named", "unnamed"])
@pytest.mark.parametrize(("word", "paid"), [("yes", 1), ("No, thanks.", 0)])
def test_a_yes_or_no_decides_the_approval_in_the_same_run_once(server, ana, is_named, word, paid):
    order, user = new("big"), ana if is_named else None
    reply, waiting = server.chat(order, user=user)

    for _ in range(2):
        _, run = server.chat(order, reply, word, user=user)

    assert (run["run_id"], run["status"]) == (waiting["run_id"], "completed")
    assert server.paid(order) == paid


@pytest.mark.parametrize(("first", "second", "taken"), [("yes", "no", "approve"), ("no", "yes", "reject")])
def test_a_yes_or_no_that_comes_after_the_other_is_refused(server, first, second, taken):
    order = new("big")
    reply, _ = server.chat(order)
    server.chat(order, reply, first)

    said = [("user", order), ("assistant", reply), ("user", second)]
    messages = [{"role": role, "content": text} for role, text in said]
    refused = server.client.post("/v1/chat/completions", json={"model": "shop", "messages": messages})

    assert refused.status_code == 409
    assert f"already decided ({taken})" in refused.json()["error"]["message"]


def test_a_yes_decides_nothing_that_needs_an_operator(server, ana):
    order = new("big")
    reply, waiting = server.chat(order, graph="strict", user=ana)

    _, run = server.chat(order, reply, "yes", graph="strict", user=ana)

    assert (run["run_id"], run["status"], server.paid(order)) == (waiting["run_id"], "waiting", 0)


@pytest.mark.parametrize("other", ["bo", None])
def test_a_yes_decides_nothing_of_another_users(server, ana, other):
    reply, waiting = server.chat(new("big"), user=ana)

    server.chat("Hi", reply, "yes", user=other)

    assert server.client.get(f"/v1/runs/{waiting['run_id']}").json()["status"] == "waiting"


def test_more_than_a_yes_is_a_new_turn_which_cannot_make_the_waiting_call_and_asks_again(server, ana):
    order = new("big")
    said = [order, server.chat(order, user=ana)[0], "Yes, but is it free?"]

    reply, run = server.chat(*said, user=ana)
    assert (run["status"], server.paid(order)) == ("completed", 0)

    server.chat(*said, reply, "yes", user=ana)
    assert server.paid(order) == 1


CHORES = {
    "a title": "### Task:\nName this chat.\n### Chat History:\n<chat_history>\nUSER: {}\n</chat_history>",
    "a completion": "### Task:\nGo on.\n<chat_history>\n</chat_history>\n<text>{}</text>\n#### Output:\n",
    "a prompt of the administrator's": "Give tags.\n<chat_history>\nUSER: {}\n</chat_history>",
    "a summary": "### Task:\nSum up.\n### Messages Being Compacted:\n{}",
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [*CHORES, "a header"])
def test_a_front_ends_own_request_is_answered_and_runs_no_tool_and_stores_nothing(server, ana, kind, stream):
    order, headers = new("small"), {"X-OpenWebUI-Task": "title_generation"} if kind == "a header" else {}

    response = server.post(CHORES.get(kind, "{}").format(order), user=ana, headers=headers, stream=stream)

    assert "A draft." in response.text
    assert server.paid(order) == 0
    assert server.client.get("/v1/runs", params={"user": ana}).json()["runs"] == []


def test_a_persons_message_that_open_webui_wraps_in_its_sources_is_run(server, ana):
    text = "### Task:\nRespond to the user query using the context.\n<context><chat_history></context>\nHello"

    assert server.chat(text, user=ana)[1]["status"] == "completed"


def token_for(name):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'sub': name}).encode()).decode().rstrip('=')}.signature"


@pytest.mark.parametrize(
    "naming",
    [
        lambda name: {"user": name},
        lambda name: {"safety_identifier": name},
        lambda name: {"headers": {"X-OpenWebUI-User-Id": name}},
        lambda name: {"headers": {"X-OpenWebUI-User-Jwt": token_for(name)}},
    ],
    ids=["user", "safety_identifier", "a header", "a token"],
)
def test_a_named_callers_memory_is_their_own(server, ana, naming):
    server.chat(f"My door code is {ana}.", graph="diary", **naming(ana))

    server.chat("What is my door code?", graph="diary", **naming(f"not-{ana}"))
    assert ana not in server.last_prompt
    server.chat("What is my door code?", graph="diary", user=ana)
    assert ana in server.last_prompt


def test_callers_with_no_name_share_no_memory(server, ana):
    def run(text, **fields):
        server.client.post("/v1/runs?wait=60", json={"graph": "diary", "input": text, **fields}).raise_for_status()

    server.chat(f"My door code is {ana}.", graph="diary")
    run(f"My door code is {ana}.")
    run(f"My door code is {ana}.", thread="one")

    server.chat("What is my door code?", graph="diary")
    assert ana not in server.last_prompt
    for fields in ({}, {"thread": "two"}):
        run("What is my door code?", **fields)
        assert ana not in server.last_prompt


def test_a_secret_that_is_streamed_in_pieces_is_masked(server):
    lines = server.post("What is the key?", stream=True).text.splitlines()
    deltas = [json.loads(line[6:])["choices"][0]["delta"] for line in lines if line.startswith("data: {")]

    assert "".join(delta.get("content", "") for delta in deltas) == "The key is [secret]."


@given(st.lists(st.sampled_from(["ab", "abab", "a", "c", " ", "ababcccc"]), max_size=12))
def test_a_text_that_is_masked_as_it_grows_is_as_if_it_were_masked_whole(pieces):
    known, text, shown, told = Secrets(["ababcccc", "ababcccc ab"]), "", 0, ""
    for piece in pieces:
        text += piece
        length = max(known.safe_length(text), shown)
        told, shown = told + known.scrub(text[shown:length]), length

    assert told + known.scrub(text[shown:]) == known.scrub(text)


@pytest.mark.parametrize(("decision", "is_shown"), [("approve", True), ("reject", False)])
def test_an_answer_reaches_the_user_only_once_an_operator_approves_it(server, ana, decision, is_shown):
    streamed = server.post("Hello", graph="edited", user=ana, stream=True).text.splitlines()
    chunks = [json.loads(line[6:]) for line in streamed if line.startswith("data: {")]
    reply, run = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks), chunks[-1]["cogloom"]
    assert "A draft." not in reply
    server.client.post(f"/v1/runs/{run['run_id']}/resume?wait=60", json={decision: [run["pending"][0]["id"]]})

    assert (server.chat("Hello", reply, "ok", graph="edited", user=ana)[0] == "A draft.") == is_shown


def sdk_of(server):
    return openai.OpenAI(base_url=str(server.client.base_url.join("/v1")), api_key="none", max_retries=0)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda sdk: sdk.responses.create(model="shop", input="Hi"), "`openai.chat(NAME)` in the Vercel AI SDK"),
        (lambda sdk: sdk.responses.retrieve("resp_1"), "client.chat.completions.create"),
        (lambda sdk: sdk.post("/completions", body={"prompt": "Hi"}, cast_to=object), "client.chat.completions.create"),
        (lambda sdk: sdk.embeddings.create(model="shop", input="Hi"), "only POST /v1/chat/completions"),
        (lambda sdk: sdk.files.create(file=b"Hi", purpose="user_data"), "only POST /v1/chat/completions"),
        (lambda sdk: sdk.with_options(base_url=sdk.base_url.join("/")).models.list(), "base URL ends in /v1"),
    ],
    ids=["responses", "a response", "completions", "embeddings", "an upload", "no /v1"],
)
def test_a_path_that_is_not_served_says_what_to_call(server, call, advice):
    with pytest.raises(openai.NotFoundError) as raised:
        call(sdk_of(server))

    assert advice in openai.types.ErrorObject.model_validate(raised.value.body).message


@pytest.mark.parametrize("graph", ["shop", "diary", "worker"])
def test_the_model_is_told_who_said_what(server, graph):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "user", "name": "Ines", "content": "I take the train."},
        {"role": "user", "name": "Jon\nBerg", "content": "I cycle."},
        {"role": "assistant", "content": "Good."},
        {"role": "user", "name": "Ines", "content": [{"type": "text", "text": "My ticket."}, picture]},
        {"role": "user", "name": "Jon Berg", "content": "How do I travel?"},
    ]

    sdk_of(server).chat.completions.create(model=graph, messages=messages)

    assert "Ines: I take the train." in server.last_prompt
    assert "Jon Berg: I cycle." in server.last_prompt
    assert "Ines: My ticket." in server.last_prompt
    assert "Jon Berg: How do I travel?" in server.last_prompt


def test_a_retry_does_not_join_the_run_of_another_speaker_who_said_the_same(server):
    def run_id_for(name):
        messages = [{"role": "user", "name": name, "content": "Count me in."}]
        body = {"model": "shop", "messages": messages, "user": "club"}
        response = server.client.post("/v1/chat/completions", json=body, headers={"x-stainless-retry-count": "1"})
        return response.json()["cogloom"]["run_id"]

    assert run_id_for("Ines") != run_id_for("Jon")
