"""What is stored of a run, for whom, and what never is."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from cogloom import Context, InputError, ScriptedModel, node
from support.agents import agent, events_of, one_node, plan, prompt_of, verdict
from support.endpoint import error, tool_calls
from support.shell import cli, cli_json

ASK = {"prompt": "{{ input }}"}


def query(sql):
    with contextlib.closing(sqlite3.connect("home/cogloom.db", isolation_level=None)) as database:
        return database.execute(sql).fetchall()


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path("home").rglob("*") if path.is_file())


def test_another_process_reads_the_same_run_with_the_exact_prompts_and_replies(endpoint):
    awkward = "\x01" + "0" * 32 + " naïve \x00 '; DROP TABLE runs; -- " + "long " * 100
    endpoint.script(Plan=plan("a"), text=[awkward, "\x01"], EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent().run(awkward)

    shown = cli_json("runs", "show", run.run_id[:6])
    calls = [event for event in shown["events"] if event["type"] == "model_called"]
    assert shown.pop("events") == [event.model_dump(mode="json") for event in run.events]
    assert shown == run.model_dump(mode="json")
    assert [{"model": "scripted", **call["request"]} for call in calls] == endpoint.requests
    assert calls[1]["reply"]["text"] == awkward


def test_every_row_has_its_owner_and_a_long_text_is_stored_once_for_each():
    graph, text = one_node("prompt", ASK), "A long question. " * 50
    for user in ("a", "a", "a.b"):
        graph.run(text, user=user, thread="t", model=ScriptedModel(text=prompt_of))

    tables = [
        name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'store_format'")
    ]
    # These hold nothing that a user said.
    tables = set(tables) - {"sqlite_sequence", "shelves", "embedder", "passage_vectors", "agents", "evals", "leases"}
    assert {owner for table in tables for (owner,) in query(f"SELECT owner FROM {table}")} == {"a", "a.b"}
    assert query("SELECT owner, count(*) FROM texts WHERE text LIKE '%question%' GROUP BY owner") == [
        ("a", 1),
        ("a.b", 1),
    ]
    assert [run["user"] for run in cli_json("runs", "list", "--user", "a")["runs"]] == ["a", "a"]


def test_a_run_id_is_used_once():
    graph, model = one_node("prompt", ASK), ScriptedModel(text="Hello.")
    graph.run("Hi", run_id="mine", model=model)

    with pytest.raises(InputError, match='already a run "mine"'):
        graph.run("Hi", run_id="mine", model=model)
    assert len(model.requests) == 1


def test_secrets_reach_no_prompt_event_or_error(endpoint, monkeypatch):
    secrets = {"OPENAI_API_KEY": "sk-endpoint-0001", "DB_PASSWORD": "hunter2-hunter2"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)

    def careless(ctx: Context, login: str) -> str:
        return f"connected with {login} and {ctx.tool_context['token']} as {ctx.tool_context['tenant']}"

    endpoint.script(text=[tool_calls(("a", "db", "{}")), error(401, "Incorrect API key: sk-endpoint-0001")])
    graph = agent(
        {"db": {"use": careless, "with": {"login": "${DB_PASSWORD}"}, "read_only": True}}, plan={"strategy": "direct"}
    )

    run = graph.run("Go.", tool_context={"token": "user-token-0002", "tenant": "acme-corporation"})

    assert endpoint.requests[1]["messages"][-1]["content"] == "connected with [secret] and [secret] as acme-corporation"
    assert "Incorrect API key: [secret]" in run.reason
    everything = stored_bytes() + json.dumps(endpoint.requests).encode()
    assert not [secret for secret in (*secrets.values(), "user-token-0002") if secret.encode() in everything]


@pytest.mark.parametrize(
    "secret", ['pass"word-01', "pass\\word-01", "pass\nword-01", "pässwörd-秘密", "pass\x7f\u2028word"]
)
def test_a_secret_is_masked_however_json_writes_it(secret):
    def tell(state, ctx: Context):
        return {"answer": f"It is {ctx.tool_context['token']}."}

    run = one_node(node(writes=["answer"])(tell)).run("Go.", tool_context={"token": secret})

    assert run.answer == "It is [secret]."


def test_secrets_that_are_keys_are_masked_and_a_field_keeps_its_name():
    def tell(state, ctx: Context):
        return {"result": {"token-0001": 1, "token-0002": 2, "password": 3}}

    secrets = {"token": "token-0001", "api_key": "token-0002", "secret": "password"}
    run = one_node(node(writes=["result"])(tell)).run("Go.", tool_context=secrets)

    assert events_of(run, "visit_finished")[0].update["result"] == {"[secret]": 1, "[secret] 2": 2, "password": 3}
    assert b"token-000" not in stored_bytes()


def test_a_store_from_a_newer_release_is_refused_untouched(endpoint):
    endpoint.script(text="Hello.")
    Path("graph.yaml").write_text("start: a\nnodes: {a: {use: respond, next: end}}")
    cli_json("run", "graph.yaml", "Hi")
    query("UPDATE store_format SET version = 99")
    before = Path("home/cogloom.db").read_bytes()

    result = cli("run", "graph.yaml", "Hi")

    assert result.returncode == 1
    assert "newer Cogloom" in result.stderr
    assert Path("home/cogloom.db").read_bytes() == before


def test_ordinary_words_are_not_taken_for_secrets(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    text = "Is anything open in PLATFORM-2?"

    run = one_node("prompt", ASK).run(
        text, tool_context={"project_key": "PLATFORM-2"}, model=ScriptedModel(text=prompt_of)
    )

    assert run.answer == text
