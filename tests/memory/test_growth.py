"""What is stored grows in line with the work, and work that would not end is refused."""

import json
import shutil
import sqlite3
from pathlib import Path

import chromadb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cogloom
from cogloom import GraphError, InputError, ScriptedModel, node
from cogloom.tools.spec import McpSpec
from support.agents import events_of, one_node
from support.shell import cli, cli_json, write

TEXT = st.sampled_from(
    ["", "a", "\x01", "\x01" + "0" * 32, "long " * 50, "\x01é😀" * 1100, "a" * 1024 + "data:a/b;base64,c"]
)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.just(1.0) | TEXT,
    lambda inner: (
        st.builds(lambda items, times: items * times, st.lists(inner, max_size=3), st.sampled_from([1, 9, 30]))
        | st.builds(lambda item, count: {f"k{-at}": item for at in range(count)}, inner, st.sampled_from([0, 1, 40]))
    ),
    max_leaves=4,
)


def query(sql):
    with sqlite3.connect("home/cogloom.db") as database:
        return database.execute(sql).fetchone()[0]


def adding():
    grow = node(writes=["log"])(lambda state: {"log": [*state["log"], f"{state['input']} " * 10]})
    return one_node(grow, state={"log": {"default": [], "scope": "thread"}}, output="log")


@settings(max_examples=40)
@given(DATA)
def test_any_state_comes_back_from_the_record_as_it_was(value):
    graph = one_node(node(writes=["kept"])(lambda state: {"kept": value}), state={"kept": {}}, output="kept")

    stored = cogloom.load_run(graph.run().run_id)

    assert json.dumps([stored.output, stored.events[-2].update]) == json.dumps([value, {"kept": value}])


def test_a_list_that_gains_an_entry_a_turn_is_stored_about_once_and_outlives_old_runs():
    graph, sizes = adding(), []
    for turn in range(1, 161):
        graph.run(f"entry{turn}", thread="t")
        if turn in (40, 160):
            sizes.append(
                query("SELECT total(length(data)) FROM events") + query("SELECT total(length(text)) FROM texts")
            )

    cli_json("runs", "prune", "--keep", "1")

    assert sizes[1] < 4.6 * sizes[0]
    assert [entry.split()[0] for entry in graph.run("last", thread="t").output[:-1]] == [
        f"entry{n}" for n in range(1, 161)
    ]


def test_a_text_that_grows_each_turn_is_stored_about_once_and_outlives_old_runs():
    grow = node(writes=["log"])(lambda state: {"log": state["log"] + state["input"] * 200})
    graph = one_node(grow, state={"log": {"default": "", "scope": "thread"}}, output="log")
    for user, turns in [("short", 10), ("long", 40)]:
        for turn in range(turns):
            graph.run(f"n{turn:03}.", thread="t", user=user)
    ratio = stored_for("long") / stored_for("short")

    cli_json("runs", "prune", "--keep", "1")

    assert ratio < 4.6
    assert graph.run("", thread="t", user="long").output == "".join(f"n{turn:03}." * 200 for turn in range(40))


def test_each_of_thousands_of_secrets_is_masked():
    tokens = [f"sk-live-{number}-x" for number in range(3000)]
    context = {"token": [*tokens, "sk-live-7-x-and-more", "more-than-that"]}
    quote = node(writes=["answer"])(lambda: {"answer": f"{''.join(tokens)}, sk-live-7-x-and-more-than-that, sk-live-x"})

    run = one_node(quote).run(tool_context=context)

    assert run.answer == "[secret]" * 3000 + ", [secret], sk-live-x"


def run_tool_loop(rounds, user):
    def step(number: int) -> str:
        """Does a step."""
        return f"Step {number} is done. " * 8

    def reply(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return ScriptedModel.call("step", number=done) if done < rounds else "Done."

    limits = {"model_calls": 1000, "tokens": 10**9}
    graph = one_node("respond", {"rounds": rounds + 1}, tools={"step": {"use": step}}, limits=limits)
    return graph.run("Go.", user=user, model=ScriptedModel(text=reply))


def stored_for(user):
    in_events = query(f"SELECT total(length(data)) FROM events WHERE owner = '{user}'")
    return in_events + query(f"SELECT total(length(text)) FROM texts WHERE owner = '{user}'")


def test_a_tool_loop_is_stored_in_line_with_its_rounds():
    run_tool_loop(20, "short")
    run_tool_loop(80, "long")

    assert stored_for("long") < 4.6 * stored_for("short")


def test_a_prompt_that_quotes_a_growing_key_is_stored_in_line_and_comes_back_whole():
    @node(writes=["log"], routes=["again", "done"])
    async def grow(state, ctx):
        log = state["log"] + await ctx.model(state["log"]) * 500
        return {"log": log, "route": "again" if len(log) < int(state["input"]) else "done"}

    nodes = {"grow": {"use": grow, "routes": {"again": "grow", "done": "end"}}}
    graph = cogloom.Graph(start="grow", nodes=nodes, state={"log": {"default": "Go."}}, limits={"visits": 100})
    for user, length in [("short", 20_000), ("long", 80_000)]:
        model = ScriptedModel(text=[f"n{number:03}" for number in range(40)])
        run = graph.run(str(length), user=user, model=model)

    assert stored_for("long") < 4.6 * stored_for("short")
    assert [call.request for call in events_of(cogloom.load_run(run.run_id), "model_called")] == model.requests


def test_a_message_that_a_node_changes_between_calls_is_sent_and_stored_as_changed():
    @node(writes=["answer"])
    async def ask_twice(state, ctx):
        messages = [{"role": ("user", "assistant")[number % 2], "content": f"Line {number}."} for number in range(21)]
        await ctx.model(messages)
        messages[2]["content"] = "Changed, with sk-live-12345678."
        return {"answer": await ctx.model(messages)}

    model = ScriptedModel(text="Fine.")
    run = one_node(ask_twice).run(model=model, tool_context={"token": "sk-live-12345678"})

    stored = [call.request for call in events_of(cogloom.load_run(run.run_id), "model_called")]
    assert [request["messages"][2]["content"] for request in stored] == ["Line 2.", "Changed, with [secret]."]
    assert stored == model.requests


def test_requests_come_back_as_they_were_sent_after_a_run_that_shared_their_parts_is_pruned():
    run_tool_loop(20, "ana")
    run = run_tool_loop(20, "ana")

    cli_json("runs", "prune", "--keep", "1")

    sent = [call.request for call in events_of(run, "model_called")]
    stored = [call.request for call in events_of(cogloom.load_run(run.run_id), "model_called")]
    assert json.dumps(stored) == json.dumps(sent)


def test_a_prune_that_was_killed_finishes_next_time():
    adding().run({"input": "zebra " * 50, "log": ["zebra"] * 40}, user="ana")
    with sqlite3.connect("home/cogloom.db") as database:  # As it is left just after the run has gone.
        database.executescript("DELETE FROM runs; DELETE FROM events")

    cli_json("runs", "prune")

    assert not any(b"zebra" in file.read_bytes() for file in Path("home").glob("cogloom.db*"))


def test_small_users_share_collections_and_a_large_one_moves_to_its_own(endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    with cogloom.Memory.open() as memory:
        for user in range(40):
            (old,) = memory.add([{"id": "home", "text": f"User{user} lives in Nantes."}], user=f"u{user}")
            memory.add({"text": f"User{user} lives in Lyon.", "supersedes": old}, user=f"u{user}")
        memory.add([f"Box {at} is red." for at in range(2100)], user="u7")

        assert [hit.text for hit in memory.search("lives", user="u3")] == ["User3 lives in Lyon."]
        assert memory.search("lives in", user="u7")[0].text == "User7 lives in Lyon."
    with chromadb.PersistentClient(shutil.copytree("home/chroma", "copy")) as client:
        counts = [collection.count() for collection in client.list_collections()]
    assert sum(counts) == 2140
    assert max(counts) == 2101
    assert len(counts) <= 17


def test_a_large_folder_is_indexed_once_and_then_only_what_changed(endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    write("docs/parts.md", "".join(f"# Part {at}\nGasket {at}.\n" for at in range(2500)))
    call = "{use: call, with: {tool: s, arguments: {query: '{{ input }}'}}, next: end}"
    graph = write(
        "graph.yaml", f"tools: {{s: {{use: search_documents, with: {{path: docs}}}}}}\nstart: a\nnodes: {{a: {call}}}"
    )

    assert "Indexing 2,500 passages" in cli("run", graph, "gasket").stderr
    endpoint.embedded.clear()
    write("docs/new.txt", "A new page.")
    cli_json("run", graph, "gasket")

    assert [text for text in endpoint.embedded if "ferry" not in text] == ["new: A new page.", "gasket"]


def test_a_search_on_a_partial_index_says_so(endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    monkeypatch.setattr("cogloom.tools.search._EMBEDDING_SECONDS", 0)
    write("docs/a.txt", "A page.")

    @node(writes=["result"])
    def add_and_search(state, ctx):
        write("docs/parts.md", "".join(f"# Part {at}\nGasket {at}.\n" for at in range(300)))
        return {"result": ctx.call("s", query="page")}

    run = one_node(add_and_search, tools={"s": {"use": "search_documents", "with": {"path": "docs"}}}).run()

    assert "172 of 301 passages are not indexed yet" in events_of(run, "noted")[0].text


@pytest.mark.parametrize(
    "template",
    [
        "{% for i in range(100000) %}{% for j in range(1000) %}{% endfor %}{% endfor %}",
        "{{ 10 ** (10 ** 9) }}",
        "{{ 'x' * 10 ** 10 }}",
    ],
)
def test_a_template_that_would_not_end_fails_its_run(template):
    run = one_node("prompt", {"prompt": template}).run(model=ScriptedModel())

    assert run.status == "failed"
    assert "too large" in run.reason or "turns of loops" in run.reason


def test_a_slow_pattern_costs_only_its_case():
    graph = one_node(node(writes=["answer"])(lambda state: {"answer": state["input"]}))
    evaluator = {"use": "regex", "with": {"pattern": r"^(a|aa|\w)+$"}}

    slow, fine = cogloom.evaluate(graph, [{"input": "a" * 80 + "!"}, {"input": "fine"}], [evaluator]).scenarios

    assert "took more than 2 s" in slow.results[0].error
    assert fine.results[0].score == 1


def test_values_that_cannot_be_stored_are_refused_in_words():
    graph, deep = adding(), {}
    for _ in range(5000):
        deep = {"in": deep}

    with pytest.raises(InputError, match="4,200 digits"):
        graph.run({"log": [10**5000]})
    with pytest.raises(InputError, match="nested more than 100 deep"):
        graph.run(tool_context=deep)
    with pytest.raises(InputError, match="cannot be stored"):
        graph.run(tool_context={"n": 10**5000})


@pytest.mark.parametrize(
    ("value", "words"),
    [("[" + "1," * 100_001 + "]", "100,000 values"), (f"[&s {'x' * 40_000}{', *s' * 2000}]", "characters")],
    ids=["many values", "one long value many times"],
)
def test_a_file_past_its_limits_is_refused(value, words):
    with pytest.raises(GraphError, match=words):
        cogloom.load(write("graph.yaml", f"state: {{k: {{default: {value}}}}}"))


def test_a_windows_path_keeps_its_backslashes():
    assert McpSpec(command=r'C:\tools\node.exe "C:\my files\a.js"').command == [
        r"C:\tools\node.exe",
        r"C:\my files\a.js",
    ]
    assert McpSpec(command=r"node my\ files/a#1.js").command == ["node", "my files/a#1.js"]


def test_a_chroma_address_keeps_its_path_and_a_wrong_one_is_warned_of(endpoint):
    settings = {"COGLOOM_CHROMA": endpoint.url.replace("/v1", "/chroma"), "COGLOOM_EMBEDDER": "openai:words"}

    result = cli("memory", "add", "Ana keeps bees.", **settings)

    assert result.returncode == 0
    assert "/chroma cannot be used" in result.stderr
    assert any(path.startswith("/chroma/api/v2/") for path in endpoint.paths)
