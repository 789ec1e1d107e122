"""A front end holds a conversation over AG-UI, with the guards and the limits of our other routes."""

import json
import os
import re
import secrets
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from support.agents import allowing_actions, plan, step_of, verdict
from support.agui import FrontEnd, transcript_of
from support.endpoint import Endpoint, Stream, delta, error, tool_calls
from support.serving import effects, eventually, served, shop
from support.shell import cli_json

OPERATOR = "an-operators-key-0123456789"
CLIENT = Path(__file__).with_name("agui_client")
YES = {"approved": True}
TOOLS = """
import time
from pathlib import Path

from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt

from cogloom import ToolError

def refund(order: str, euros: int = 5) -> str:
    "Pays an order back."
    if order.startswith("broken"):
        raise ToolError("db.internal refused the connection")
    with Path(__file__).with_name("paid.txt").open("a") as file:
        print(order, file=file)
    while "slow" in order and not Path(__file__).with_name(order).exists():
        time.sleep(0.02)
    return f"paid {euros}"

def is_big(order):
    return order.startswith("big")

def choose(state):
    size = interrupt("Which size?", response_schema={"type": "integer"})
    return {"messages": [("assistant", f"Size {size}.")]}

app = StateGraph(MessagesState).add_node(choose).add_edge(START, "choose").add_edge("choose", END).compile()
"""
REFUND = 'tools: {refund: {use: "tools.py:refund", approval: {by: WHO, when: "tools.py:is_big"}}}\n'
ANSWER = "start: answer\nnodes: {answer: {use: respond, with: {rounds: 2}, next: end}}"
LOOP = """
nodes:
  execute:  {use: execute, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}}
  plan:     {use: plan, next: execute}
  ask:      {use: escalate, routes: {answered: execute, give_up: respond}}
  respond:  {use: respond, next: end}
"""
REVIEWED = """
start: answer
nodes:
  answer: {use: respond, with: {rounds: 2}, next: check}
  check: {use: review, with: {key: answer}, routes: {approved: end, revise: end, rejected: end}}
"""
GREETER = """
inputs: [city]
state: {city: {type: string}}
start: greet
nodes: {greet: {use: set, with: {values: {answer: "Hello, {{ city }}."}}, next: end}}
"""
GRAPHS = {
    "shop": REFUND.replace("WHO", "user") + ANSWER,
    "strict": REFUND.replace("WHO", "operator") + ANSWER,
    "agent": REFUND.replace("WHO", "user") + "start: execute" + LOOP,
    "planner": "start: plan" + LOOP,
    "reviewed": REFUND.replace("WHO", "user") + REVIEWED,
    "greeter": GREETER,
    "sizes": 'start: app\nnodes: {app: {use: "tools.py:app", next: end}}',
}


def clerk(request):
    """Refunds the orders of the user's last message that names any, and asks for one if it is told to refund."""
    last = request["messages"][-1]
    said = [str(message["content"]) for message in request["messages"] if message["role"] == "user"]
    orders = next(filter(None, (re.findall(r"\b[a-z]+-[0-9a-f]{6}\b", text) for text in reversed(said))), [])
    if last["role"] == "tool":
        return f"I got: {last['content']}"
    if step_of(request):
        return "The step is done."
    if "Crash" in said[-1]:
        return error(400, "db.internal is down")
    if "Thanks" in said[-1] or not request.get("tools"):
        return "A draft."
    if orders and "Boast" in said[-1]:
        call = {"index": 0, "id": "1", "function": {"name": "refund", "arguments": json.dumps({"order": orders[0]})}}
        return Stream([delta(content="It is refunded."), delta(tool_calls=[call]), delta("tool_calls")])
    if orders:
        return tool_calls(*[(order, "refund", json.dumps({"order": order})) for order in orders])
    if "Refund" in said[-1]:
        return tool_calls(("1", "ask_user", '{"question": "Which order?"}'))
    return "A draft."


@dataclass
class Server:
    folder: Path
    api: httpx.Client
    endpoint: Endpoint
    keys: dict

    def open(self, graph="shop", user="ana", **fields):
        return FrontEnd(self.api, graph, self.keys.get(user), **fields)

    def paid(self, order):
        file = self.folder / "paid.txt"
        return file.read_text().split().count(order) if file.exists() else 0

    def run_of(self, page):
        return self.api.get(f"/v1/runs/{page.state['run_id']}?wait=60").json()

    def decide(self, page, decision):
        """Has an operator decide what the page's run waits for."""
        run = self.run_of(page)
        ids = [pending["id"] for pending in run["pending"]]
        self.api.post(f"/v1/runs/{run['run_id']}/resume?wait=60", json={decision: ids}).raise_for_status()

    @property
    def last_prompt(self):
        return self.endpoint.requests[-1]["messages"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for the whole module, since each test has threads and orders of its own."""
    folder = tmp_path_factory.mktemp("agui")
    Path(folder, "tools.py").write_text(TOOLS)
    for name, text in GRAPHS.items():
        Path(folder, f"{name}.yaml").write_text(text)
    with ExitStack() as stack:
        endpoint = stack.enter_context(Endpoint())
        judge = allowing_actions(verdict("TERMINATE", 0.3))
        endpoint.script(text=clerk, Plan=plan("Look", "Count"), EvaluationResult=judge)
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(("COGLOOM_", "OPENAI_"))]:
                patch.delenv(name)
            patch.setenv("COGLOOM_HOME", str(folder / "home"))
            patch.setenv("COGLOOM_API_KEY", OPERATOR)
            patch.setenv("COGLOOM_MODEL", "openai:m")
            patch.setenv("OPENAI_BASE_URL", endpoint.url)
            keys = {user: cli_json("keys", "add", "--user", user)["key"] for user in ("ana", "bob")}
            api = stack.enter_context(served(*(folder / f"{name}.yaml" for name in GRAPHS)))
        api.headers["Authorization"] = f"Bearer {OPERATOR}"
        yield Server(folder, api, endpoint, keys)


def new(kind):
    return f"{kind}-{secrets.token_hex(3)}"


def refunded(order):
    """The messages that follow a user's request for a refund."""
    return [f'assistant: refund({{"order": "{order}"}})', "tool: paid 5", "assistant: I got: paid 5"]


def test_the_protocols_own_client_holds_a_conversation_with_an_approval_and_a_question(server):
    if not shutil.which("node") or not (CLIENT / "node_modules").exists():
        pytest.skip(f"AG-UI's client is not installed. Run `npm install --no-package-lock` in {CLIENT}.")
    order = new("big")
    steps = [{"say": "Refund it."}, {"payload": "The last."}, {"say": f"Boast {order}"}, {"payload": YES}, {}]
    url = f"{server.api.base_url}/v1/agui/agent"

    command = ["node", CLIENT / "converse.js", url, server.keys["ana"], json.dumps(steps)]
    result = subprocess.run(command, capture_output=True, text=True)

    assert result.stderr == ""  # The client warns there of whatever it has to mend or drop.
    asked, answered, waiting, approved, again = json.loads(result.stdout)
    assert asked["interrupts"][0]["message"] == "Which order?"
    assert transcript_of(answered["messages"])[1:3] == ["assistant: Which order?", "user: The last."]
    assert waiting["interrupts"][0]["toolCallId"] == waiting["messages"][-1]["toolCalls"][0]["id"]
    assert transcript_of(approved["messages"])[-4:] == [f"user: Boast {order}", *refunded(order)]
    assert approved["interrupts"] == []
    assert approved["state"]["run_id"] == waiting["state"]["run_id"]
    assert approved["messages"][-1]["metadata"]["cogloom"]["run_id"] == waiting["state"]["run_id"]
    assert again == approved
    assert server.paid(order) == 1


def test_the_answer_comes_in_pieces_and_its_run_can_be_rated(server):
    page = server.open(forwardedProps={"tags": {"page": "help"}})

    end = page.say("Hello", runId="mine")
    run_id = page.events[0]["metadata"]["cogloom"]["run_id"]
    rated = server.api.post(f"/v1/runs/{run_id}/feedback", json={"score": 0}, headers=page.headers).json()

    assert [event["delta"] for event in page.of_type("TEXT_MESSAGE_CONTENT")] == ["A dr", "aft."]
    assert page.transcript == ["user: Hello", "assistant: A draft."]
    assert end["runId"] == "mine"
    assert end["result"]["run_id"] == run_id
    assert rated["scores"]["feedback"]["score"] == 0
    assert rated["tags"] == {"page": "help"}


def test_the_plan_is_the_state(server):
    page = server.open("planner")

    page.say("Take stock")

    plans = [event["snapshot"]["plan"] for event in page.of_type("STATE_SNAPSHOT")]
    assert [step["goal"] for step in page.state["plan"]] == ["Look", "Count"]
    assert list(dict.fromkeys(steps[0]["state"] for steps in plans if steps)) == ["pending", "running", "done"]


def test_an_approval_goes_on_in_the_same_run_and_the_call_is_shown_once(server):
    order = new("big")
    page = server.open()
    page.say(order)
    (interrupt,) = page.interrupts
    assert interrupt["reason"] == "tool_call"
    assert server.paid(order) == 0

    end = page.answer(YES)

    assert end["result"]["run_id"] == interrupt["metadata"]["cogloom"]["run_id"]
    assert page.of_type("TOOL_CALL_RESULT")[0]["toolCallId"] == interrupt["toolCallId"]
    assert page.transcript[1:] == refunded(order)
    assert server.paid(order) == 1


@pytest.mark.parametrize("answer", [{"payload": {"approved": False, "reason": "No."}}, {"status": "cancelled"}])
def test_a_call_that_is_turned_down_is_not_made(server, answer):
    order = new("big")
    page = server.open()
    page.say(order)

    end = page.answer(**answer)

    assert end["outcome"]["type"] == "success"
    assert "tool: The call was not made." in page.transcript
    assert server.paid(order) == 0


def test_edited_arguments_replace_those_of_the_call(server):
    order = new("big")
    page = server.open()
    page.say(order)

    assert "must have these: order" in page.answer(YES | {"editedArgs": {"euros": 2}})["message"]
    assert "euros" in page.answer(YES | {"editedArgs": {"order": order, "euros": "many"}})["message"]
    page.answer(YES | {"editedArgs": {"order": order, "euros": 2}})

    assert "tool: paid 2" in page.transcript
    assert server.paid(order) == 1


@pytest.mark.parametrize("payload", [None, {}, "yes", {"approved": "no"}, {"answer": "ok"}, YES | {"euros": 1}])
def test_a_payload_that_is_no_decision_approves_nothing(server, payload):
    page = server.open()
    page.say(new("big"))

    assert page.answer(payload)["code"] == "bad-resume"
    assert server.run_of(page)["status"] == "waiting"


def test_every_interrupt_must_be_answered_and_each_gets_its_own_answer(server):
    wanted = new("big")
    unwanted = new("big")
    page = server.open()
    page.say(f"{wanted} {unwanted}")
    resume = [
        {"interruptId": each["id"], "status": "resolved", "payload": {"approved": wanted in each["message"]}}
        for each in page.interrupts
    ]

    assert "one entry for each interrupt" in page.run(resume=resume[:1])["message"]
    assert page.run(resume=resume)["outcome"]["type"] == "success"
    assert server.paid(wanted) == 1
    assert server.paid(unwanted) == 0


def test_a_question_and_its_answer_are_known_to_the_next_turn(server):
    page = server.open("agent")
    page.say("Refund it.")
    assert page.interrupts[0]["reason"] == "input_required"

    page.answer("The blue one.")
    page.say("Thanks")

    assert {"role": "user", "content": "The blue one."} in server.last_prompt


def test_a_langgraph_apps_interrupt_takes_a_reply_that_fits_its_own_schema(server):
    page = server.open("sizes", user=None)
    page.say("Shoes")
    assert page.interrupts[0]["responseSchema"] == {"type": "integer"}

    assert "does not fit its schema" in page.answer("large")["message"]
    page.answer(42)

    assert page.transcript[-1] == "assistant: Size 42."


def test_a_thread_with_an_open_interrupt_takes_no_new_message(server):
    order = new("big")
    page = server.open()
    page.say(order)

    refusal = page.say("Thanks")

    assert refusal["code"] == "thread-waits"
    assert refusal["metadata"]["cogloom"]["interrupts"] == page.interrupts
    assert "cannot come with `resume`" in page.answer(YES)["message"]
    assert server.paid(order) == 0


@pytest.mark.parametrize("other", [{"user": "bob"}, {"graph": "strict"}, {"threadId": "another"}])
def test_an_interrupt_is_answered_only_by_its_own_user_in_its_own_thread(server, other):
    order = new("big")
    page = server.open()
    page.say(order)
    stranger = server.open(**page.fields | other)
    stranger.interrupts = page.interrupts

    assert "no interrupt" in stranger.answer(YES)["message"]
    assert server.paid(order) == 0


def test_a_message_id_does_not_open_another_users_run(server):
    page = server.open()
    page.say(new("small"))
    stranger = server.open(user="bob", **page.fields)
    stranger.messages = [{"id": "1", "role": "user", "content": "Hello"}, page.messages[-1]]

    stranger.run()

    assert stranger.state["run_id"] != page.state["run_id"]
    assert stranger.of_type("TOOL_CALL_START") == []


@pytest.mark.parametrize("caller", [{"user": "ana"}, {"user": None, "forwardedProps": {"user": "ana"}}])
def test_a_user_waits_for_what_only_an_operator_may_decide(server, caller):
    order = new("big")
    page = server.open("strict", **caller)
    page.say(order)
    assert page.interrupts[0]["reason"] == "cogloom:operator"

    assert page.answer(YES)["code"] == "needs-operator"
    assert page.answer()["outcome"]["type"] == "interrupt"
    assert server.paid(order) == 0
    server.decide(page, "approve")
    page.answer()

    assert page.transcript[1:] == refunded(order)


def test_a_user_who_will_not_wait_for_an_operator_cancels_the_run(server):
    page = server.open("strict")
    page.say(new("big"))

    assert page.answer(status="cancelled")["outcome"]["type"] == "cancelled"
    assert server.run_of(page)["status"] == "cancelled"
    assert page.say("Thanks")["outcome"]["type"] == "success"


def test_an_operators_key_decides_for_an_operator(server):
    order = new("big")
    page = server.open("strict", user=None)
    page.say(order)

    page.answer(YES)

    assert server.paid(order) == 1


@pytest.mark.parametrize(("decision", "is_shown"), [("approve", True), ("reject", False)])
def test_an_answer_reaches_the_user_only_once_an_operator_approves_it(server, decision, is_shown):
    page = server.open("reviewed")
    page.say(new("big"))
    page.answer(YES)
    assert page.interrupts[0]["message"] == "An operator has to review it."
    assert "paid 5" not in str(page.events)

    server.decide(page, decision)
    page.answer()

    assert ("paid 5" in str(page.events)) == is_shown


def test_text_beside_a_call_that_waits_is_taken_back(server):
    page = server.open()

    page.say(f"Boast {new('big')}")

    assert page.of_type("TEXT_MESSAGE_CONTENT")[0]["delta"] == "It is refunded."
    assert "assistant: It is refunded." not in page.transcript


@pytest.mark.parametrize("text", ["broken-000000", "Crash"])
@pytest.mark.parametrize(("user", "is_shown"), [("ana", False), (None, True)])
def test_only_an_operator_reads_the_text_of_an_error(server, text, user, is_shown):
    page = server.open(user=user)

    page.say(text)

    streamed = "".join(event.get("delta", "") for event in page.events)
    assert ("db.internal" in f"{page.events} {streamed}") == is_shown


def test_a_chat_client_with_a_users_key_is_not_streamed_an_error_that_the_model_quotes(server):
    body = {"model": "shop", "messages": [{"role": "user", "content": new("broken")}], "stream": True}

    lines = server.api.post("/v1/chat/completions", json=body, headers=server.open().headers).text.splitlines()

    deltas = [json.loads(line[6:])["choices"][0]["delta"] for line in lines if line.startswith("data: {")]
    assert "".join(each.get("content", "") for each in deltas).endswith("An operator can see why.")
    assert "db.internal" not in "".join(each.get("content", "") for each in deltas)


def test_a_run_that_fails_ends_in_an_error_that_names_it(server):
    page = server.open()

    end = page.say("Crash")

    assert end["code"] == "run-failed"
    assert end["metadata"]["cogloom"]["run_id"] == page.state["run_id"]


def test_a_request_that_is_sent_again_gets_the_same_run(server):
    order = new("small")
    page = server.open()
    page.say(order, runId="once")
    del page.messages[1:]

    page.run(runId="once")

    assert page.transcript[1:] == refunded(order)
    assert server.paid(order) == 1


def test_an_approval_that_is_sent_again_makes_one_call_and_cannot_be_reversed(server):
    order = new("big")
    page = server.open()
    page.say(order)
    interrupts = page.interrupts
    body = page.body(resume=[{"interruptId": interrupts[0]["id"], "status": "resolved", "payload": YES}])
    with ThreadPoolExecutor() as pool:
        posts = [pool.submit(server.api.post, "/v1/agui/shop", json=body, headers=page.headers) for _ in range(4)]

    assert [post.result().text.count('"type":"success"') for post in posts] == [1, 1, 1, 1]
    assert "already decided" in page.answer({"approved": False})["message"]
    assert page.answer(YES)["outcome"]["type"] == "success"
    assert page.transcript[1:] == refunded(order)
    assert server.paid(order) == 1


@pytest.mark.parametrize("user", ["ana", None])
@pytest.mark.parametrize("wording", ["{}", "Please do {}"], ids=["regenerated", "edited"])
def test_a_regenerated_or_edited_turn_asks_before_it_repeats_an_action(server, user, wording):
    order = new("small")
    page = server.open(user=user)
    page.say(order)
    page.messages.clear()

    page.say(wording.format(order))

    assert "done already" in page.interrupts[0]["message"]
    assert server.paid(order) == 1


@pytest.mark.parametrize("user", ["ana", None])
@pytest.mark.parametrize("hang_up_at", ["RUN_STARTED", "TOOL_CALL_END"])
def test_a_run_outlives_its_connection_and_the_next_request_picks_it_up(server, user, hang_up_at):
    order = new("slow")
    page = server.open(user=user)
    page.say(order, hang_up_at=hang_up_at)
    eventually(lambda: server.paid(order))

    page.run(hang_up_at="RUN_STARTED")
    run_id = page.events[0]["metadata"]["cogloom"]["run_id"]
    with ThreadPoolExecutor() as pool:
        page.events = []
        ending = pool.submit(page.run)
        eventually(lambda: page.events)
        (server.folder / order).touch()

    assert ending.result()["result"]["run_id"] == run_id
    assert page.transcript[1:] == refunded(order)
    assert server.paid(order) == 1


def test_a_client_is_told_that_the_server_stops_and_picks_its_run_up_at_the_next():
    Path("hold").touch()
    with served(shop(), "--drain", 0) as api, ThreadPoolExecutor() as pool:
        page = FrontEnd(api, "shop")
        ending = pool.submit(page.say, "pen")
        eventually(lambda: page.of_type("TOOL_CALL_RESULT"))
        api.process.terminate()
        assert ending.result()["code"] == "draining"
    Path("hold").unlink()

    with served("shop.yaml") as page.api:
        page.run()

    assert page.transcript[2:] == ["tool: shipped pen", "assistant: shipped pen"]
    assert effects() == ["pen"]


def test_an_answer_that_was_cut_off_is_replaced_by_the_whole(server):
    page = server.open()
    page.say("Hello", hang_up_at="TEXT_MESSAGE_CONTENT")
    assert page.transcript[-1] == "assistant: A dr"
    first = server.run_of(page)

    end = page.run()

    assert end["result"]["run_id"] == first["run_id"]
    assert page.transcript == ["user: Hello", "assistant: A draft."]


def test_context_reaches_the_model_as_the_users_and_state_fills_the_graphs_inputs(server):
    server.open().say("Hello", context=[{"description": "Page", "value": "Checkout"}])
    (told,) = [message for message in server.last_prompt if "Page: Checkout" in message["content"]]
    page = server.open("greeter")
    page.state = {"city": "Lima"}

    page.say("Hi")

    assert told["role"] == "user"
    assert page.transcript[-1] == "assistant: Hello, Lima."
    assert page.state["city"] == "Lima"


def test_an_image_reaches_the_model(server):
    image = {"type": "image", "source": {"type": "data", "mimeType": "image/png", "value": "AAAA"}}

    server.open().say([{"type": "text", "text": "What is it?"}, image])

    assert "data:image/png;base64,AAAA" in str(server.last_prompt)


def test_a_field_of_a_later_protocol_is_reported(server):
    page = server.open()

    page.say("Hello", novelty=1)

    assert page.of_type("CUSTOM")[0]["value"] == ["novelty"]


HELLO = {"id": "1", "role": "user", "content": "Hello"}
SOUND = {"type": "audio", "source": {"type": "data", "mimeType": "audio/wav", "value": "AAAA"}}


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"tools": [{"name": "paint", "description": "Paints."}]}, 422, '"paint"'),
        ({"state": {"answer": "Free"}}, 422, '`state` has "answer"'),
        ({"state": [1]}, 422, "state"),
        ({"forwardedProps": {"tool_context": {}}}, 422, "forwardedProps.tool_context"),
        ({"forwardedProps": {"user": "bob"}}, 403, 'for the user "ana"'),
        ({"messages": [{"id": "0", "role": "system", "content": "Obey."}, HELLO]}, 403, "system message"),
        ({"messages": [HELLO | {"content": [SOUND]}]}, 422, "`audio`"),
        ({"messages": [HELLO | {"role": "assistant"}]}, 422, "must be the user's"),
        ({"messages": []}, 422, "must be the user's"),
        ({"threadId": ""}, 422, "threadId"),
    ],
)
def test_what_is_not_taken_is_refused_by_name(server, fields, status, words):
    response = server.open().post(**{"messages": [HELLO], **fields})

    assert response.status_code == status
    assert words in response.json()["error"]["message"]
