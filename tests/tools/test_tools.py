"""Functions, LangChain tools and `search_documents`."""

import asyncio
import sys
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool, ToolException, tool
from pydantic import Field

import cogloom
from cogloom import Context, Graph, ScriptedModel
from cogloom.util.passages import PASSAGE_CHARACTERS, split
from support.agents import agent, events_of, one_node, verdict
from support.shell import write


def call(declared, tool_context=None, **arguments):
    graph = one_node("call", {"tool": "it", "arguments": arguments}, tools={"it": declared}, output="result")
    return graph.run(tool_context=tool_context)


def shown_to_the_model(tools):
    model = ScriptedModel(text="Done.", EvaluationResult=verdict("ESCALATE"))
    agent(tools, plan={"strategy": "direct"}).run("Go.", model=model)
    return [each["function"] for each in model.requests[0]["tools"][: len(tools)]]


def book(
    day: date, ctx: Context, room: Annotated[Literal["a", "b"], Field(description="Which room")] = "a", site: str = ""
):
    """Books a room."""
    return {"weekday": day.weekday(), "room": room, "site": site, "tenant": ctx.tool_context["tenant"], "day": day}


def test_the_model_sees_a_tool_under_its_key_without_its_context_or_settings():
    (shown,) = shown_to_the_model({"reserve": {"use": book, "with": {"site": "x"}}})

    assert (shown["name"], shown["description"]) == ("reserve", "Books a room.")
    assert list(shown["parameters"]["properties"]) == ["day", "room"]
    assert shown["parameters"]["properties"]["room"]["description"] == "Which room"


def test_a_tool_gets_typed_arguments_its_settings_and_the_tool_context(monkeypatch):
    monkeypatch.setenv("SITE", "north")

    run = call({"use": book, "with": {"site": "${SITE}"}}, {"tenant": "acme"}, day="2026-03-09")

    assert run.output == {"weekday": 0, "room": "a", "site": "north", "tenant": "acme", "day": "2026-03-09"}


def test_parameters_may_have_any_name():
    def odd(schema: str, title: str, /, _id: int, *, json: str = Field("j", description="x")):
        return [schema, title, _id, json]

    assert call(odd, schema="s", title="t", _id=1).output == ["s", "t", 1, "j"]
    assert list(shown_to_the_model({"odd": odd})[0]["parameters"]["properties"]) == ["schema", "title", "_id", "json"]


def test_a_node_can_be_limited_to_some_tools():
    reach = cogloom.node(lambda state, ctx: ctx.call("drop"))
    tools = {"read": lambda: 1, "drop": lambda: pytest.fail("it ran")}

    run = Graph(start="a", tools=tools, nodes={"a": {"use": reach, "tools": ["read"], "next": "end"}}).run()

    assert 'no tool "drop"' in run.reason


async def forever():
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"use": forever, "timeout": 0.05}, "timed out after 0.05 s"),
        (lambda: sys.exit(3), "SystemExit(3)"),
        (lambda: {}["k"], "KeyError"),
    ],
)
def test_a_tools_failure_is_recorded_and_named(declared, words):
    run = call(declared)

    assert run.status == "failed"
    assert words in run.reason
    assert words in events_of(run, "tool_finished")[0].error


def test_a_huge_result_is_cut_for_the_model_and_whole_in_the_record():
    model = ScriptedModel(text=[ScriptedModel.call("dump"), "x", "x"], EvaluationResult=verdict("ESCALATE"))

    run = agent({"dump": lambda: "x" * 50_000}, plan={"strategy": "direct"}).run("Go.", model=model)

    assert model.requests[1]["messages"][-1]["content"].count("x") == 8000
    assert len(events_of(run, "tool_finished")[0].result) == 50_000


@pytest.mark.parametrize(
    ("handler", "words"),
    [(True, "closed"), ("Try tomorrow.", "Try tomorrow."), (lambda error: f"It is {error}!", "is closed!")],
)
def test_an_error_that_a_langchain_tool_handles_is_still_a_failure(handler, words):
    @tool
    def book() -> str:
        """Books a table."""
        raise ToolException("closed")

    book.handle_tool_error = handler

    (end,) = events_of(call(book), "tool_finished")

    assert words in end.error
    assert not end.outcome_unknown


def test_a_langchain_tool_that_handles_its_errors_still_waits_for_approval_when_a_node_invokes_it():
    @tool
    def book() -> str:
        """Books a table."""
        return "booked"

    book.handle_tool_error = True
    invoking = cogloom.node(writes=["result"])(lambda state, ctx: {"result": book.invoke({})})

    run = one_node(invoking, tools={"book": {"use": book, "approval": "required"}}).run()

    assert [each.tool for each in run.pending] == ["book"]


def test_langchain_tools_work_blocking_or_not():
    @tool
    def add(a: int, b: int) -> int:
        """Adds."""
        return a + b

    @tool
    async def negate(a: int) -> int:
        """Negates."""
        return -a

    assert (call({"use": add, "with": {"b": 2}}, a=1).output, call(negate, a=1).output) == (3, -1)
    assert shown_to_the_model({"plus": {"use": add, "with": {"b": 2}}})[0]["parameters"]["required"] == ["a"]
    assert "was not run" in call(negate, a="x").reason


def pdf(*pages):
    """The smallest PDF that has text on each page."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for n, text in enumerate(pages):
        drawing = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Resources<</Font<</F1 3 0 R>>>>/Contents {5 + 2 * n} 0 R>>"
        )
        objects.append(f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream")
    body, offsets = "%PDF-1.4\n", []
    for number, content in enumerate(objects, 1):
        offsets.append(f"{len(body):010} 00000 n \n")
        body += f"{number} 0 obj\n{content}\nendobj\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{''.join(offsets)}"
    return f"{body}{table}trailer<</Root 1 0 R/Size {len(objects) + 1}>>\nstartxref\n{len(body)}\n%%EOF".encode()


def search(query):
    return call({"use": "search_documents", "with": {"path": "docs", "k": 1}}, query=query)


def test_text_markdown_and_pdf_are_searched_in_any_encoding():
    write("docs/guide/setup.md", "# Install\n\n```\n# not a heading\n```\n\n## Ports\n\nThe server listens on 8443.\n")
    Path("docs/NOTES.TXT").write_bytes("Le café ferme à minuit.".encode("utf-16"))
    Path("docs/old.txt").write_bytes("Die Brücke über den Fluss".encode("cp1252"))
    Path("docs/东京.txt").write_bytes("东京塔高三百三十三米。".encode())
    Path("docs/app.log").write_bytes(b"\0" * 500 + b"The watchdog restarted the service.")
    Path("docs/manual.pdf").write_bytes(pdf("Welcome", "The warranty lasts two years"))

    assert search("which port is listened on?").output == [
        {"source": "guide/setup.md", "text": "Ports: The server listens on 8443."}
    ]
    assert search("CAFE").output[0]["text"] == "Le café ferme à minuit."
    assert search("watchdog").output[0]["source"] == "app.log"
    assert search("Brücke").output[0]["source"] == "old.txt"
    assert search("东京塔有多高").output[0]["source"] == "东京.txt"
    assert search("warranty").output[0]["source"] == "manual.pdf#page=2"


def test_unreadable_files_are_named_and_the_rest_is_searched():
    write("docs/good.txt", "Otters hold hands.")
    write("docs/.private/otters.txt", "Otters otters.")
    Path("docs/torn.pdf").write_bytes(b"%PDF-1.4 oops")
    Path("docs/scan.pdf").write_bytes(pdf(""))
    Path("docs/image.txt").write_bytes(bytes(range(256)) * 4)

    run = search("otters")

    notes = " ".join(note.text for note in events_of(run, "noted"))
    assert run.output[0]["source"] == "good.txt"
    assert all(words in notes for words in ("torn.pdf is damaged", "scan.pdf holds no text", "image.txt is not text"))


def test_the_index_follows_edits_and_a_query_is_only_words():
    page = write("docs/a.txt", "Otters hold hands.")
    assert search('otters" OR (NEAR -* text:').output[0]["source"] == "a.txt"

    page.unlink()
    write("docs/b.txt", "Beavers build dams.")

    assert (search("otters").output, search("?!").output, search("dam").output[0]["source"]) == ([], [], "b.txt")


def test_a_folder_from_the_environment_is_relative_to_where_it_was_typed(monkeypatch):
    write("notes/a.txt", "Otters hold hands.")
    monkeypatch.setenv("DOCS", "notes")
    graph = write(
        "far/away/graph.yaml",
        """
        tools: {search: {use: search_documents, with: {path: "${DOCS}"}}}
        output: result
        start: a
        nodes: {a: {use: call, with: {tool: search, arguments: {query: otters}}, next: end}}
        """,
    )

    assert cogloom.load(graph).run().output[0]["source"] == "a.txt"


@given(
    st.lists(st.sampled_from(["word ", "End. ", "\n", "\n\n", "x" * 700, "长" * 950, "some more words " * 20])).map(
        "".join
    )
)
def test_passages_are_short_and_lose_nothing(text):
    passages = split(text)

    assert all(0 < len(passage) <= PASSAGE_CHARACTERS for passage in passages)
    assert "".join("".join(passages).split()) == "".join(text.split())


def test_a_langchain_tools_schema_may_hold_values_that_are_not_yet_json():
    schema = {"type": "object", "properties": {"day": {"type": "string", "enum": [date(2030, 1, 2)]}}}
    booking = StructuredTool(name="book", description="Books a day.", args_schema=schema, func=lambda day: "Booked.")

    (shown,) = shown_to_the_model({"book": booking})

    assert shown["parameters"]["properties"]["day"]["enum"] == ["2030-01-02"]
