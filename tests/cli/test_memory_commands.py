"""`cogloom chat` and `cogloom memory`."""

import json
from pathlib import Path

import pytest

from cogloom import InputError
from cogloom.memory.files import read_contents
from support.agents import prompt_of
from support.chats import fact, home, reflection, stored_bytes, tell
from support.shell import ROOT, cli, cli_json, write

CHAT = ROOT / "graphs/chat.yaml"


def test_a_chat_streams_catches_up_at_its_end_and_goes_on_in_another_process(endpoint):
    moved = fact("Ana works at Birch.", supersedes="Ana works at Acme.")
    endpoint.script(text=["Noted.", "Noted again.", "Birch."], Reflection=reflection("Ana works at Acme.", moved))
    first = cli("chat", CHAT, "--user", "ana", "--thread", "t", input="I work at Acme.\r\n\nI now work at Birch.\n")
    assert (first.returncode, first.stdout) == (0, "Noted.\nNoted again.\n")
    assert endpoint.requests[0]["stream"]
    assert "corrected: Ana works at Birch." in first.stderr
    history = cli("memory", "history", "--user", "ana").stdout.splitlines()
    assert ("superseded by" in history[1], "I work at Acme." in history[1], "current" in history[2]) == (True,) * 3

    endpoint.script(text="Birch.", Reflection=reflection())
    second = cli("chat", CHAT, "--user", "ana", "--thread", "t", "--json", input="Where do I work?\n/exit\nUnread\n")
    assert json.loads(second.stdout)["answer"] == "Birch."
    assert "- Ana works at Birch." in prompt_of(endpoint.requests[3])
    assert endpoint.requests[3]["messages"][1] == {"role": "user", "content": "I work at Acme."}


def test_a_chat_outlives_a_turn_that_fails(endpoint):
    endpoint.script(text=["", "Here."], Reflection=reflection())
    result = cli("chat", CHAT, input="One\nTwo\n")
    assert result.returncode == 1
    assert result.stdout == "Here.\n"
    assert "No answer" in result.stderr


def test_facts_are_added_corrected_found_and_forgotten():
    (first,) = cli_json("memory", "add", "Ana lives in Lyon.", "--user", "ana")["ids"]
    cli_json("memory", "add", "Ana lives in Ghent.", "--user", "ana", "--supersedes", first, "--type", "status")
    (hit,) = cli_json("memory", "search", "Which city?", "--user", "ana")["hits"]
    assert (hit["text"], hit["type"]) == ("Ana lives in Ghent.", "status")
    assert cli_json("memory", "reindex") == {"items": 2}
    assert cli("memory", "forget").returncode == 2
    assert cli_json("memory", "forget", "--user", "ana")["erased"]["items"] == 2
    assert b"Ghent" not in stored_bytes()


def test_one_item_is_deleted_and_the_rest_stay(memory):
    first, _ = cli_json("memory", "add", "Ana lives in Lyon.")["ids"], cli_json("memory", "add", "Bo likes tea.")
    assert cli_json("memory", "delete", *first)["erased"] == {"items": 1}
    assert [item.text for item in memory.list()] == ["Bo likes tea."]


def test_looking_leaves_no_data_folder_behind():
    assert cli_json("memory", "list") == {"items": []}
    assert not home().exists()


def test_an_export_comes_back_whole_however_often_it_is_imported(memory):
    tell("I work at Acme.", "Ana works at Acme.", relationships=[("ana", "agent", "dm")])
    tell("I now work at Birch.", "Ana works at Birch.", world="club", user="bo")
    tell("I now work at Birch.", "Ana works at Birch.")
    assert cli("memory", "export", "-o", "all.json").returncode == 0
    for _ in range(2):
        cli_json("memory", "import", "all.json", COGLOOM_HOME="other")
    assert cli_json("memory", "export", COGLOOM_HOME="other") == memory.export()
    assert 'belongs to the user "ana"' in cli("memory", "import", "all.json", "--user", "bo").stderr


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", '\ufeff{"text": "Zoë, 1"}\r\n\r\n{"text": "Two"}'.encode()),
        ("a.json", '["Zoë, 1", {"text": "Two", "id": null}]'.encode("utf-16")),
        ("a.json", '{"text": "Zoë, 1"}\n{"text": "Two"}\n'.encode()),
        ("a.csv", ' Text ;Type;\r\nZoë, 1;Fact;\r\n;;\r\n"Two";;\r\n'.encode("cp1252")),
        ("a.CSV", 'sep=,\ntext\n"Zoë, 1"\nTwo'.encode()),
        ("a.md", "# Facts\n\n- Zoë, 1\n* Two\n".encode()),
        ("a.md", "---\ntitle: Ana\n---\nFacts\n=====\n<!-- Ours -->\n\nZoë, 1\n---\n1. Two".encode()),
        ("a.md", "| Text | Type |\n|-|-|\n| Zoë, 1 | fact |\n| Two | |".encode()),
        ("a.txt", "~~~text\n- Zoë, 1\n- Two\n~~~".encode()),
        ("a.txt", '```json\n[\n  "Zoë, 1",\n  {"text": "Two"}\n]\n```'.encode()),
        ("a.json", '```json\n["Zoë, 1", "Two"]\n```'.encode()),
        ("a.csv", '```csv\ntext\n"Zoë, 1"\nTwo\n```'.encode()),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(name, data):
    Path(name).write_bytes(data)
    assert [item.text for item in read_contents(Path(name)).items] == ["Zoë, 1", "Two"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "b",}', "a.jsonl:2: this is not JSON"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b", "time": "soon"}', "a.jsonl:3: the item is wrong: time"),
        ("a.csv", "text\nfine\nZoë, 1", "a.csv:3: a cell has no column name"),
        ("a.csv", 'text\n"open\nmore', "a.csv:2: a quote is not closed"),
        ("a.json", '{"version": 2, "items": []}', "version 2"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.md", 'Here they are:\n```json\n["a"]\n```', "both text and a fence of data"),
        ("a.md", "| Name | City |\n|-|-|\n| Ana | Ghent |", "no header row with a column named text"),
        ("a.txt", "\n", "holds nothing"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_an_error_with_its_place(name, text, words):
    with pytest.raises(InputError, match=words):
        read_contents(write(name, text))
