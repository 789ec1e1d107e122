"""`cogloom serve`, over real HTTP."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import openai
import pytest

import cogloom
from support.agents import events_of
from support.endpoint import error
from support.serving import effects, events_in, eventually, served, shop
from support.shell import ROOT, cli, cli_json, write

CHAT = "start: recall\nnodes:\n  recall: {use: recall, next: respond}\n  respond: {use: respond, next: end}"


def run(api, wait=60, **body):
    return api.post("/v1/runs", params={"wait": wait}, json=body)


def test_the_official_client_chats_with_and_without_streaming(endpoint):
    endpoint.script(text=["Hello, Ana.", "It is Lima, in Peru.", "Once.", error(400, "odd")])
    with served(write("chat.yaml", CHAT), shop()) as api:
        client = openai.OpenAI(base_url=f"{api.base_url}/v1", api_key="any")
        said = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "I am Ana."}]
        first = client.chat.completions.create(model="chat", messages=said, user="ana", temperature=1)
        said += [first.choices[0].message, {"role": "user", "content": [{"type": "text", "text": "Which city?"}]}]
        chunks = list(
            client.chat.completions.create(
                model="chat", messages=said, user="ana", stream=True, stream_options={"include_usage": True}
            )
        )

        assert [model.id for model in client.models.list()] == ["chat", "shop"]
        assert (first.choices[0].message.content, first.usage.total_tokens) == ("Hello, Ana.", 15)
        pieces = [
            chunk.choices[0].delta.content for chunk in chunks if chunk.choices and chunk.choices[0].delta.content
        ]
        assert ("".join(pieces), len(pieces), chunks[-1].usage.total_tokens) == ("It is Lima, in Peru.", 5, 15)
        assert [each["role"] for each in endpoint.requests[1]["messages"]] == ["system", "user", "assistant", "user"]
        remembered = [item["text"] for item in api.get("/v1/memory?user=ana").json()["items"]]
        assert remembered == ["It is Lima, in Peru.", "Which city?", "Hello, Ana.", "I am Ana."]

        again = [
            client.chat.completions.create(model="chat", messages=said, extra_headers={"Idempotency-Key": "k"})
            for _ in "ab"
        ]
        assert [each.choices[0].message.content for each in again] == ["Once.", "Once."]
        with pytest.raises(openai.APIStatusError, match="odd"):
            client.chat.completions.create(model="chat", messages=said)
        assert len(endpoint.requests) == 4
        with pytest.raises(openai.NotFoundError):
            client.chat.completions.create(model="shop.yaml", messages=said)
        held = client.chat.completions.create(
            model="shop", messages=[{"role": "user", "content": "big-box"}], stream=True
        )
        assert "waits for a decision" in "".join(chunk.choices[0].delta.content or "" for chunk in held)


def test_giving_up_names_its_questions():
    ask = {"use": "escalate", "with": {"prompt": "Which?"}, "routes": {"answered": "end", "give_up": "end"}}
    with served(write("asks.yaml", json.dumps({"start": "ask", "nodes": {"ask": ask}}))) as api:
        (pending,) = run(api, input="Go", run_id="r").json()["pending"]

        assert api.post("/v1/runs/r/resume", json={"give_up": ["other"]}).status_code == 422
        assert api.post("/v1/runs/r/resume?wait=60", json={"give_up": [pending["id"]]}).json()["pending"] == []
        assert [
            each.choice for event in events_of(cogloom.load_run("r"), "run_resumed") for each in event.decisions
        ] == ["give_up"]


def test_a_run_is_started_once_approved_followed_and_cancelled():
    with served(shop()) as api:
        first, second = (run(api, input="big-box", run_id="r1") for _ in "ab")
        assert (first.status_code, second.status_code, second.json()) == (202, 200, first.json())
        assert run(api, input="other", run_id="r1").status_code == 409
        (pending,) = first.json()["pending"]
        assert api.post("/v1/runs/r1/resume", json={"edit": {pending["id"]: {"size": 1}}}).status_code == 422
        for _ in "ab":
            done = api.post("/v1/runs/r1/resume?wait=60", json={"approve": [pending["id"]]}).json()
            assert (done["answer"], effects()) == ("shipped big-box", ["big-box"])

        Path("hold").touch()
        run(api, wait=0, input="pen", run_id="r2")
        with api.stream("GET", "/v1/runs/r2/events") as response:
            seen = [event for event, _ in zip(events_in(response), range(2), strict=False)]
        with api.stream("GET", "/v1/runs/r2/events", headers={"Last-Event-ID": seen[-1]["id"]}) as response:
            eventually(lambda: "pen" in effects())
            assert api.post("/v1/runs/r2/cancel").json()["status"] == "cancelled"
            *rest, end = events_in(response)

        assert [event["id"] for event in seen + rest] == [str(event.seq) for event in cogloom.load_run("r2").events]
        assert (end["event"], json.loads(end["data"])["status"]) == ("end", "cancelled")
        assert api.post("/v1/runs/r2/resume", json={}).status_code == 409
        run(api, input="big-crate", run_id="r3")
        assert api.post("/v1/runs/r3/cancel").json()["pending"] == []
        assert [each["status"] for each in api.get("/v1/runs").json()["runs"]] == [
            "cancelled",
            "cancelled",
            "completed",
        ]


def test_a_users_key_reaches_only_what_is_theirs(memory):
    keys = {
        name: cli_json("keys", "add", *["--user", name] * (name != "operator")) for name in ("ana", "ben", "operator")
    }
    memory.add("Ben likes tea.", user="ben")
    with served(shop()) as api:
        ana, ben, operator = (
            httpx.Client(base_url=api.base_url, headers={"Authorization": f"Bearer {each['key']}"})
            for each in keys.values()
        )
        (pending,) = run(ana, input="big-box", run_id="hers").json()["pending"]
        approval = {"approve": [pending["id"]]}

        assert [
            run(api, input="x").status_code,
            api.get("/v1/models", headers={"Authorization": "Bearer no"}).status_code,
        ] == [401, 401]
        assert {
            ben.get("/v1/runs/hers").status_code,
            ben.get("/v1/runs/hers/events").status_code,
            ben.post("/v1/runs/hers/cancel").status_code,
        } == {404}
        assert ben.get("/v1/runs").json()["runs"] == []
        assert run(ben, input="big-box", run_id="hers").status_code == 409
        assert [len(each.get("/v1/memory?query=tea").json()["items"]) for each in (ana, ben)] == [0, 1]
        forbidden = [
            {"user": "ben"},
            {"tool_context": {"tenant": "b"}},
            {"world": "w"},
            {"input": {"input": "x", "world": 1}},
        ]
        assert [run(ana, **{"input": "x"} | body).status_code for body in forbidden] == [403] * 4
        assert [
            ana.get("/v1/memory?user=ben").status_code,
            ana.post("/v1/runs/hers/resume", json=approval).status_code,
        ] == [403, 403]
        assert "shop.py" not in ana.get("/v1/runs/hers/events").text
        assert "began_with" not in ana.get("/v1/runs/hers/events").text  # It has the defaults in the graph's file.
        assert effects() == []
        assert operator.post("/v1/runs/hers/resume?wait=60", json=approval).json()["status"] == "completed"
        assert run(operator, input="pen", tool_context={"token": "-secret-0001"}).json()["status"] == "completed"
        assert effects() == ["big-box", "pen-secret-0001"]
        assert b"secret-0001" not in b"".join(file.read_bytes() for file in Path("home").glob("cogloom.db*"))

        for each in keys.values():
            cli_json("keys", "remove", each["id"])
        assert [ana.get("/v1/runs").status_code, api.get("/v1/runs").status_code, api.get("/health").status_code] == [
            401,
            401,
            200,
        ]


def test_another_address_needs_a_key():
    result = cli("serve", shop(), "--host", "0.0.0.0", "--port", 0)

    assert result.returncode == 2
    assert "needs a key" in result.stderr


def test_bad_requests_get_the_right_status_and_overload_gets_429():
    with served(shop(), "--max-runs", 2) as api:

        def post(content, **headers):
            return api.post("/v1/runs", content=content, headers={"Content-Type": "application/json"} | headers)

        expected = {
            400: [post("{"), post('{"input": NaN}'), post('{"input": "\\ud800"}')],
            403: [post("{}", Host="rebound.example"), post("{}", Origin="http://other.example")],
            404: [post('{"input": "x", "graph": "shop.yaml"}'), api.get("/v1/runs/last")],
            405: [api.delete("/v1/runs")],
            413: [post(" " * 5 * 2**20), post("[" * 99 + "]" * 99)],
            415: [post("x", **{"Content-Type": "text/plain"})],
            422: [post('{"inptu": "x"}'), post('{"input": {"self": 1}}'), post('{"input": ""}')],
        }
        for status, replies in expected.items():
            assert {reply.status_code for reply in replies} == {status}
            assert all(reply.json()["error"]["message"].endswith((".", "?")) for reply in replies)

        Path("hold").touch()
        *accepted, refused = (run(api, wait=0, input=f"pen{n}", run_id=f"r{n}") for n in range(3))
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        Path("hold").unlink()
        assert [api.get(f"{each.headers['Location']}?wait=60").json()["status"] for each in accepted] == [
            "completed"
        ] * 2


def test_it_drains_when_told_to_stop():
    with served(shop()) as api:
        Path("hold").touch()
        run(api, wait=0, input="pen", run_id="r")
        eventually(effects)
        api.process.terminate()
        eventually(lambda: api.get("/health").status_code == 503)

        assert run(api, input="late").status_code == 503
        Path("hold").unlink()
        assert api.process.wait(60) == 0
    assert (cogloom.load_run("r").status, effects()) == ("completed", ["pen"])


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_its_runs_go_on_after_a_crash_or_a_drain_that_ran_out(ending):
    Path("hold").touch()
    with served(shop(), "--drain", 0) as api:
        run(api, wait=0, input="pen", run_id="r")
        eventually(Path(f"at-{api.process.pid}").exists)
        getattr(api.process, ending)()
        api.process.wait()
    Path("hold").unlink()

    with served(shop()) as api:
        assert (api.get("/v1/runs/r?wait=60").json()["answer"], effects()) == ("shipped pen", ["pen"])


def test_an_agents_health_follows_its_switch(endpoint):
    with served(ROOT / "stores/characters/sales.yaml") as api:
        (before,) = api.get("/v1/agents").json()["agents"]
        cli_json("agents", "disable", "Vesna")

        assert before["healthy"] is True
        assert api.get(f"/v1/agents/{before['name']}").json()["healthy"] is False
        assert run(api, input="Hi").status_code == 409


def test_schemathesis_finds_no_server_error(endpoint):
    endpoint.script(text="Hello.")
    write("schemathesis.toml", '[parameters]\n"body.model" = "chat"\n"query.wait" = 0\n')
    with served(write("chat.yaml", CHAT)) as api:
        checks = "not_a_server_error,status_code_conformance,content_type_conformance"
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{api.base_url}/openapi.json",
            "--checks",
            checks,
        ]
        result = subprocess.run(
            [*command, "--max-examples", "5", "--seed", "1", "--phases", "coverage,fuzzing"],
            capture_output=True,
            text=True,
        )

    assert result.returncode == 0, result.stdout[-5000:] + result.stderr
    assert endpoint.requests
