"""Finding a run in the viewer, and reading what really happened in it."""

import asyncio
import json
import re
import sqlite3
from pathlib import Path

import pytest
from playwright.sync_api import expect

import cogloom
from cogloom import Graph, ScriptedModel
from support import forked
from support.agents import agent, plan, search, searcher, verdict
from support.browsing import MARKUP, assert_readable, saved, viewer
from support.shell import write

ECHO = {"start": "say", "nodes": {"say": {"use": "set", "with": {"values": {"answer": "{{ input }}"}}, "next": "end"}}}
LISTS = {"items": {"default": []}, "rows": {"default": []}}
EACH = {"each": {"in": "items", "into": "rows"}, "next": "end"}


def test_runs_are_paged_searched_and_filtered_and_back_keeps_the_place(page):
    graph = Graph(**ECHO, name="echo")
    first = graph.run("Old question")
    fork = graph.fork(first.run_id, at=1, values={"input": f"{'So. ' * 40}Über 100%"})
    noting = {"say": {"use": "set", "with": {"values": {"answer": "No. {{ order }}"}}, "next": "end"}}
    Graph(start="say", nodes=noting, name="shop", state={"order": {"default": 0}}).run({"order": 77}, user="ana")
    with sqlite3.connect("home/cogloom.db") as database:
        row = "SELECT ?, owner, thread, room, world, eval_id, graph, ?, ?, ?, updated, '{}' FROM runs WHERE run_id = ?"
        olds = [(f"r{n}", f"Filler {n}", "failed" if n == 7 else "running", 1e9 - n, first.run_id) for n in range(257)]
        columns = "run_id, owner, thread, room, world, eval_id, graph, input, status, started, updated, tool_context"
        database.executemany(f"INSERT INTO runs ({columns}) {row}", olds)
    with viewer(page=page) as url:
        page.goto(url)
        rows = page.locator("tbody tr")
        expect(page.locator(".pager")).to_have_text("1 to 50 of 260Older")
        expect(rows.first).to_contain_text("order: 77")
        assert_readable(page)
        for label, value, words in [
            ("Search", "über 100%", f"fork of {first.run_id}"),
            ("Search", first.run_id[:8], "Old question"),
            ("User", "ana", "shop"),
        ]:
            page.get_by_label(label).fill(value)
            expect(rows).to_have_text([re.compile(words)])
            page.get_by_label(label).fill("")
        page.get_by_label("Status", exact=True).select_option("failed")
        expect(rows).to_have_text([re.compile("Filler 7")])
        page.get_by_label("Graph").select_option("shop")
        expect(page.get_by_text("No run matches")).to_be_visible()
        page.goto(f"{url}#/runs?from=2020-01-01")
        expect(page.locator(".pager")).to_have_text("1 to 3 of 3")
        page.goto(f"{url}#/runs?status=interrupted&to=2020-01-01")
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".pager")).to_contain_text("51 to 100 of 256")
        page.get_by_label("Compare r99").check()
        scrolled = page.locator("main").evaluate("main => main.scrollTop")

        page.evaluate(f"location.hash = '#/run/{fork.run_id}'")
        expect(page.locator(".head dd").first).to_contain_text("Über 100% changed in this fork")
        page.go_back()

        expect(page.get_by_label("Compare r99")).to_be_checked()
        expect(page.get_by_label("Status", exact=True)).to_have_value("interrupted")
        assert page.locator("main").evaluate("main => main.scrollTop") == scrolled > 0
        page.goto(f"{url}#/compare/{fork.run_id}")
        expect(page.get_by_text("Comparing takes two runs")).to_be_visible()


def test_a_live_refresh_and_back_keep_the_visit_and_what_was_unfolded(page):
    write(
        "slow.py",
        """
        import asyncio
        from pathlib import Path
        import cogloom

        @cogloom.node(reads=["item"], writes=["answer"])
        async def step(state, ctx):
            while state["item"] == "late" and not Path("go").exists():
                await asyncio.sleep(0.02)
            return {"answer": "word " * 400 + "THE END"}
        """,
    )
    steps = {"one": {"use": "slow.py:step", "next": "two"}, "two": {"use": "slow.py:step", "next": "end"}}
    write("inner.json", json.dumps({"start": "one", "nodes": steps, "state": {"item": {"default": ""}}}))
    state = LISTS | {"items": {"default": ["late", "soon"]}}
    write("slow.json", json.dumps({"start": "all", "nodes": {"all": {"use": "inner.json", **EACH}}, "state": state}))
    with viewer(page=page) as url, forked.Process(["run", "slow.json", "Go"]):
        try:
            page.goto(url)
            page.get_by_role("link", name="Go", exact=True).click()
            expect(page.locator(".row")).to_have_count(4)
            page.locator(".row").nth(2).click()
            page.locator("summary", has_text="answer").click()
            page.get_by_role("button", name="Show all 2,007 characters").click()
        finally:
            Path("go").touch()
        expect(page.locator(".head .pill")).to_contain_text("completed")
        page.get_by_role("link", name="Graph file").click()
        expect(page.get_by_text("No problems")).to_be_visible()
        page.go_back()

        expect(page.locator(".detail h2")).to_contain_text("visit 1/i1/1")
        expect(page.locator(".detail pre")).to_contain_text("THE END")


def test_a_failed_item_has_its_own_error_and_each_item_its_own_confidence_and_value(page):
    @cogloom.node(reads=["item"], writes=["answer"])
    async def check_the_item(state, ctx):
        return {"answer": str(await ctx.ask("Well?") if state["item"] == "ask" else 1 / len(state["item"]))}

    routes = dict.fromkeys(("continue", "replan", "escalate", "terminate"), "end")
    steps = {"look": {"use": check_the_item, "next": "evaluate"}, "evaluate": {"use": "evaluate", "routes": routes}}
    inner = Graph(start="look", nodes=steps, state={"item": {"default": ""}})
    graph = Graph(start="all", nodes={"all": {"use": inner, **EACH}}, state=LISTS)
    items = ["a", "", "ask", "long " * 300 + "THE END"]
    run = graph.run({"items": items}, model=ScriptedModel(EvaluationResult=verdict("TERMINATE", 0.3)))

    page.goto(saved(run.run_id))

    looks = page.locator(".row", has=page.locator("b", has_text="look")).locator(".gist")
    expect(looks).to_contain_text(["1.0", "ZeroDivisionError", "Waiting for a person", "0.00"])
    page.locator(".row").last.click()
    expect(page.locator(".curve h3")).to_contain_text("Confidence, item 4")
    expect(page.locator(".curve .point")).to_have_count(1)
    assert_readable(page)
    page.keyboard.press("Home")
    expect(page.locator(".part", has_text="Item 2 of 4")).to_contain_text("ZeroDivisionError")
    page.get_by_text("Item 4 of 4").click()
    for part in (page.locator(".head"), page.locator(".part").last):
        part.get_by_role("button", name="Show all").click()
        expect(part).to_contain_text("THE END")
    assert_readable(page)


@pytest.mark.parametrize("is_idempotent", [True, False])
def test_a_call_that_failed_and_was_made_again_shows_both_outcomes(page, is_idempotent):
    replies = [TimeoutError("The bank is slow."), "Paid."]

    def pay() -> str:
        """Pays."""
        if isinstance(reply := replies.pop(0), Exception):
            raise reply
        return reply

    nodes = {"pay": {"use": "call", "with": {"tool": "pay"}, "next": "end"}}
    graph = Graph(start="pay", nodes=nodes, tools={"pay": {"use": pay, "idempotent": is_idempotent}})
    run = graph.resume(graph.run("Pay.").run_id)
    if run.pending:
        graph.resume(run.run_id, approve=[run.pending[0].id])

    page.goto(saved(run.run_id))

    cards = page.locator(".card", has_text="Tool pay")
    expect(cards).to_contain_text(["try 1 of 2 · failed", "try 2 of 2"])
    expect(cards).to_contain_text(["The bank is slow", "Result Paid."])
    expect(cards.first).not_to_contain_text("Paid.")


def test_parallel_steps_calls_stand_under_their_steps(page):
    model = ScriptedModel(Plan=plan("Find Ana", "Find Bo"), EvaluationResult=verdict("TERMINATE", 0.3), text=searcher)

    page.goto(saved(agent({"search": search}).run("Find both.", model=model).run_id))
    page.locator(".row", has_text="execute").first.click()

    expect(page.locator(".part > details > summary")).to_contain_text(["Step 1 Find Ana", "Step 2 Find Bo"])
    expect(page.locator(".part .card", has_text="Tool search")).to_contain_text(["Find Ana", "Find Bo"])
    assert_readable(page)


def test_branches_stand_side_by_side_on_a_time_axis(page):
    def waits(seconds, then):
        async def wait(state):
            await asyncio.sleep(seconds)

        return {"use": cogloom.node(wait), "next": then}

    nodes = {"split": waits(0.1, ["web", "papers"]), "web": waits(0.1, "rank"), "rank": waits(0.1, "join")}
    nodes |= {"papers": waits(0.6, "join"), "join": waits(0.1, "end")}

    page.goto(saved(Graph(start="split", nodes=nodes).run("Go").run_id))

    expect(page.locator(".lane")).to_have_text(["splitwebrankjoin", "papers"])
    web, papers = (page.locator(".bar", has_text=name).bounding_box() for name in ("web", "papers"))
    assert papers["x"] < web["x"] + web["width"] < papers["x"] + papers["width"]
    page.locator(".bar", has_text="papers").click()
    expect(page.locator(".detail h2")).to_contain_text("papers")
    assert_readable(page)


def test_a_threads_conversation_leads_to_each_turns_run_and_a_saved_page_has_no_later_turn(page):
    def lookup(order: str) -> str:
        """Finds an order."""
        return "It is in Lyon."

    graph = Graph(
        start="say", nodes={"say": {"use": "respond", "with": {"rounds": 1}, "next": "end"}}, tools={"lookup": lookup}
    )
    model = ScriptedModel(text=[ScriptedModel.call("lookup", order="A7"), "In Lyon.", "Tomorrow.", "Bye.", "Hi."])
    runs = [graph.run(said, thread="t", model=model) for said in ("Where is A7?", MARKUP, "A later secret")]
    graph.run("Another's", thread="t", user="bo", model=model)

    page.goto(saved(runs[1].run_id))
    page.get_by_role("link", name="Conversation").click()

    expect(page.locator(".said p")).to_have_text(["Where is A7?", "In Lyon.", MARKUP, "Tomorrow."])
    assert "later secret" not in Path("page.html").read_text("utf-8")
    with viewer(page=page) as url:
        page.goto(f"{url}#/thread/{runs[1].run_id}")
        page.get_by_text("Action lookup").click()
        expect(page.locator(".turn").first).to_contain_text("It is in Lyon.")
        assert_readable(page)
        page.locator(".turn").last.get_by_role("link", name="Its run").click()
        expect(page.locator(".head")).to_contain_text("A later secret")


def test_the_graph_view_follows_its_code_its_subgraphs_and_its_prompts(page):
    files = {
        "code.py": "import cogloom\nfrom helper import WORD\nwork = cogloom.node(lambda state: {})",
        "helper.py": "WORD = 1",
        "inner.yaml": "start: ask\nnodes: {ask: {use: prompt, with: {prompt: {file: ask.txt}}, next: end}}",
        "ask.txt": "{{ input }}",
    }
    for name, text in files.items():
        write(name, text)
    graph = write("g.yaml", "start: a\nnodes: {a: {use: 'code.py:work', next: b}, b: {use: inner.yaml, next: end}}")
    with viewer(graph, page=page) as url:
        page.goto(url)
        for name, text in files.items():
            for spoil in (lambda path: path.write_text("{{ ( : ["), Path.unlink):
                expect(page.get_by_text("No problems")).to_be_visible()
                spoil(Path(name))
                expect(page.locator("h2.problem")).to_be_visible()
                write(name, text)
        expect(page.get_by_text("No problems")).to_be_visible()


def test_memory_is_paged_and_says_whose_it_is_and_what_no_longer_holds(page, memory):
    memory.add([f"Note {number}." for number in range(55)], user="ana", agent="scribe")
    said = {"id": "m1", "kind": "message", "text": "I work at Acme."}
    memory.add([said, {"id": "f1", "text": "Ana is with Acme.", "source": "m1"}], user="ana")
    memory.add({"text": "Ana is with Bolt.", "supersedes": "f1"}, user="ana", agent="coach")
    memory.add("Ana runs.", user="ana", agent="coach")
    with viewer(page=page) as url:
        page.goto(f"{url}#/memory")
        expect(page.locator(".item").first).to_contain_text("agent coach")
        page.get_by_role("button", name="I work at Acme.").click()
        expect(page.locator(".detail .tag")).to_have_text(["message", "superseded"])
        assert_readable(page)
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".pager")).to_contain_text("51 to 58 of 58")
        expect(page.locator(".item").last).to_contain_text("Note 0.")
        page.get_by_label("Agent").select_option("coach")
        expect(page.locator(".item")).to_have_count(3)

        page.goto(f"{url}#/memory/user:anna")

        expect(page.get_by_text("Nothing is remembered for user anna")).to_be_visible()
        expect(page.locator(".item")).to_have_count(0)


def test_a_data_url_is_put_together_again(page):
    url = "data:image/png;base64," + "iVBORw0KGgoA" * 20
    run = Graph(**ECHO).run(url)

    page.goto(saved(run.run_id))

    expect(page.locator("main")).to_contain_text(url[:60])
    expect(page.locator("main")).not_to_contain_text('"0": "i"')
