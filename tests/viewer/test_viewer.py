"""The viewer's page, in a real Chromium."""

import asyncio
import json
import re
import sqlite3
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

import cogloom
from cogloom import ScriptedModel, bench
from cogloom.viewer.diagram import VERDICT_COLOURS
from support import forked
from support.agents import plan, prompt_of, verdict
from support.apps import asking_app, refund_agent
from support.browsing import MARKUP, assert_readable, desk, saved, viewer
from support.shell import ROOT, cli, write


def refunded(endpoint):
    graph = cogloom.load(desk(endpoint))
    run = graph.run("Refund order A7.")
    return graph.resume(run.run_id, approve=[run.pending[0].id])


def test_a_saved_run_opens_on_the_overridden_verdict_and_is_stepped_through_by_keyboard(page, endpoint):
    page.goto(saved(refunded(endpoint).run_id))

    expect(page.locator(".verdict")).to_contain_text("Proposed■terminate→Overridden to→continue")
    expect(page.locator(".verdict .rule")).to_contain_text("premature Confidence is too low")
    expect(page.locator(".node.selected")).to_have_attribute("data-node", "evaluate")
    expect(page.locator(".plan li")).to_have_class(["done", "not-run"])
    expect(page.locator(".curve .point")).to_have_count(2)
    expect(page.locator(".badge")).to_have_text(["\u00d71", "\u00d73", "\u00d73", "\u00d71"])
    for name, colour in VERDICT_COLOURS.items():
        expect(page.locator(f".edge.{name} path")).to_have_css("stroke", f"rgb{tuple(bytes.fromhex(colour[1:]))}")

    assert_readable(page)

    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".verdict")).to_contain_text("Before: refund(order: A7, euros: 40)")
    expect(page.locator(".verdict .confidence")).to_have_count(0)
    page.keyboard.press("ArrowDown")
    expect(page.locator(".detail")).to_contain_text("operator approved")
    expect(page.locator(".card", has_text="Tool refund")).to_contain_text("euros40")
    page.keyboard.press("Home")
    page.get_by_text("earlier message in the prompt").click()
    expect(page.locator(".detail pre").first).to_have_text(endpoint.requests[0]["messages"][0]["content"])
    page.locator("[data-node=respond]").click()
    expect(page.locator(".detail h2")).to_contain_text("respond visit 8")
    expect(page.get_by_role("button", name="Fork here")).to_have_count(0)


def test_the_graph_pans_and_zooms_and_the_theme_switches(page, endpoint):
    assert cli("draw", desk(endpoint), "-o", "graph.html").returncode == 0
    page.goto(Path("graph.html").absolute().as_uri())
    node = page.locator("[data-node=plan]")
    before = node.bounding_box()

    page.mouse.move(100, 300)
    page.mouse.down()
    page.mouse.move(150, 300)
    page.mouse.up()
    assert node.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)
    page.get_by_label("Zoom in").click()
    assert node.bounding_box()["width"] == pytest.approx(before["width"] * 1.25, abs=1)
    page.get_by_label("Switch between light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 28, 37)")


def test_a_live_run_lights_up_and_is_approved_with_an_edit_from_the_page(page, endpoint):
    graph = desk(endpoint)
    may_plan = threading.Event()
    planner = endpoint._replies["Plan"][0]
    endpoint._replies["Plan"] = [lambda request: may_plan.wait(60) and planner(request)]
    with viewer(page=page) as url:
        page.goto(url)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        with forked.Process(["run", graph, "Refund order A7."]):
            page.get_by_role("link", name="Refund order A7.").click()
            expect(page.locator(".node.active")).to_have_attribute("data-node", "plan")
            may_plan.set()
            expect(page.locator(".pending")).to_contain_text("Approve refund?")

        page.get_by_label("euros").fill("9007199254740993")
        page.get_by_role("button", name="Approve").click()

        expect(page.locator(".head")).to_contain_text("It is refunded.")
        expect(page.locator(".row")).to_have_count(8)
        page.locator(".row").nth(5).click()
        expect(page.locator(".card", has_text="Asked a person")).to_contain_text("operator approved with an edit")
    assert Path("refunds.txt").read_text() == "A7 9007199254740993\n"


def test_an_apps_call_is_answered_and_a_wrong_reply_is_corrected_from_the_page(page):
    waiting = cogloom.load(asking_app()).run("Go.")
    with viewer(waiting.run_id, page=page) as url:
        page.goto(url)
        expect(page.locator(".pending button")).to_have_text(["Answer"])
        page.get_by_label("Reason").fill("blue")
        page.get_by_role("button", name="Answer").click()
        page.get_by_label("Your reply").fill("five")
        page.get_by_role("button", name="Reply").click()
        expect(page.get_by_role("alert").last).to_contain_text("does not fit its schema")
        assert "400" in page.faults.pop()

        page.get_by_label("Your reply").fill("5")
        page.get_by_role("button", name="Reply").click()

        expect(page.locator(".head")).to_contain_text("blue, 6")


def test_deep_research_is_sent_back_and_approved_from_the_page_and_loops_on_its_score(page, endpoint):
    grades = iter([{"gap": "the Ember's battery", "score": 5}, {"gap": "nothing", "score": 9}])
    endpoint.script(
        Plan=[plan("Who founded Lumen?"), plan("Who designed the Halo?")],
        EvaluationResult=verdict("TERMINATE", 0.3),
        text=lambda request: "It lasts 14 hours [ember.md]." if "Background" in prompt_of(request) else "Tomasz Brandt",
        any=lambda _: next(grades),
    )
    waiting = cogloom.load(ROOT / "graphs/deep_research.yaml").run("Report on the Halo.")
    with viewer(waiting.run_id, page=page) as url:
        page.goto(url)
        expect(page.get_by_label("Step 1", exact=True)).to_have_value("Who founded Lumen?")
        page.get_by_label("Reason").fill("Ask about the designer.")
        page.get_by_label("Step 1", exact=True).fill("Who drew it?")
        page.get_by_role("button", name="Send back").click()
        expect(page.get_by_label("Step 1", exact=True)).to_have_value("Who designed the Halo?")
        page.get_by_role("button", name="Approve").click()

        expect(page.locator(".head")).to_contain_text("It lasts 14 hours [ember.md].")
        expect(page.locator(".edge.taken")).to_have_count(13)
    run = cogloom.load_run(waiting.run_id)
    assert run.status == "completed"
    assert [run.path.count(name) for name in ("steps", "survey", "report")] == [1, 2, 2]
    assert any("Who drew it?" in prompt_of(request) for request in endpoint.requests)
    assert {"halo.md", "ember.md"} <= set(run.sources)


def test_a_langgraph_apps_case_shows_its_nodes_and_calls(page, endpoint):
    made = cogloom.evaluate(refund_agent(endpoint, []), [{"input": "Refund me.", "ground_truth": "200"}], ["contains"])

    page.goto(saved(made.scenarios[0].run_ids[0]))
    page.locator(".row", has_text="tools").click()

    expect(page.locator(".row")).to_contain_text(["agent", "model", "tools", "model"])
    expect(page.locator(".card", has_text="Tool refund")).to_contain_text("refunded 200")


def test_a_fork_is_made_answered_and_set_beside_its_original(page, endpoint):
    run = refunded(endpoint)
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        page.get_by_role("button", name="Fork here").click()
        page.get_by_label("Route").select_option("escalate")
        page.get_by_label("State to change").fill("input: Refund order A7, as in ticket #5.")
        page.get_by_role("button", name="Start the fork").click()
        expect(page.locator("dialog").get_by_role("alert")).to_contain_text("Put quotes around text")
        assert "400" in page.faults.pop()
        page.get_by_label("State to change").fill("input: 'Refund order A7, as in ticket #5.'")
        page.get_by_role("button", name="Start the fork").click()
        expect(page.locator(".head dd").first).to_have_text("Refund order A7, as in ticket #5. changed in this fork")
        page.get_by_role("button", name="Answer").click()
        expect(page.get_by_role("alert").last).to_contain_text("The answer is empty")
        assert "400" in page.faults.pop()
        page.get_by_label("Your answer").fill("Go ahead.")
        page.get_by_role("button", name="Answer").click()
        page.get_by_role("button", name="Reject").click()
        expect(page.locator(".head .pill")).to_contain_text("completed")

        page.get_by_role("link", name="Compare with the original").click()

        expect(page.locator(".parting")).to_contain_text(
            "visit 3: evaluate left by continue in the first, and by escalate"
        )
        expect(page.locator(".verdict").last).to_contain_text("A person chose this route")
        assert_readable(page)
    assert Path("refunds.txt").read_text() == "A7 40\n"


def test_a_failing_case_of_a_saved_eval_leads_to_its_run(page, endpoint):
    cases = [
        {"id": "kind", "input": "Where is A7?", "ground_truth": "refunded"},
        {"id": "harsh", "input": "And?", "ground_truth": "lost"},
    ]
    made = cogloom.evaluate(desk(endpoint), cases, ["contains"], without="evaluate", gate={"contains": {"min": 0.9}})

    page.goto(saved(made.eval_id))

    expect(page.locator("section", has_text="Scores").first).to_contain_text("0.09 to 0.91")
    expect(page.get_by_role("heading", name="Without evaluate")).to_be_visible()
    expect(page.locator(".coverage h3")).to_contain_text("4 of 9 edges taken")
    expect(page.locator(".edge.taken text")).to_have_text(["terminate"])
    expect(page.locator("tr.leads a")).to_have_text(["harsh", "kind"])
    page.locator("tr.leads").first.click()
    expect(page.locator(".head")).to_contain_text("And?")
    page.get_by_role("link", name="Its eval").click()
    expect(page.locator(".coverage")).to_be_visible()


def test_each_benchmark_shows_its_picture(page):
    bench.quick_test(lambda context, question: "?")
    bench.run(bench.DriftConfig(dry_run=True, strategy="none,checked", turns=60, compact_every=2, plant_facts=2))
    bench.run(bench.VerdictsConfig(situations=20), model=ScriptedModel(EvaluationResult=verdict("CONTINUE")))
    with viewer(page=page) as url:
        for name, selector, number in [
            ("context", ".heat", 6),
            ("drift", ".lines > svg .series", 2),
            ("verdicts", ".heat", 32),
        ]:
            page.goto(f"{url}#/evals")
            page.get_by_role("link", name=f"bench {name}").click()
            expect(page.locator(selector)).to_have_count(number)
            expect(page.locator(".node.probe").first).to_be_visible()
            assert not re.search(r"\b_recalled|bench_task", page.locator("main").inner_text())
            assert_readable(page)


def test_memory_is_searched_and_a_fact_shows_its_source_and_history(page, memory):
    said = {"id": "m1", "kind": "message", "text": f"I have joined Bolt. {MARKUP}", "speaker": "Ana"}
    memory.add([{"id": "f1", "text": "Ana works at Acme."}, "Ana likes jazz.", said], user="ana")
    memory.add({"text": "Ana works at Bolt.", "supersedes": "f1", "source": "m1"}, user="ana")
    memory.relate("Ana", MARKUP, ["colleague"], user="ana")
    with viewer(page=page) as url:
        page.goto(f"{url}#/memory")
        page.get_by_label("Kind").select_option("fact")
        page.get_by_label("Search").fill("music")
        page.keyboard.press("Enter")
        expect(page.locator(".item").first).to_contain_text("Ana likes jazz.")

        page.get_by_role("button", name="Ana works at Bolt.").click()

        expect(page.locator(".superseded")).to_contain_text("Ana works at Acme.")
        expect(page.locator("blockquote")).to_contain_text(said["text"])
        expect(page.locator(".node text")).to_have_text(["Ana", MARKUP])


def test_editing_a_graph_file_redraws_it_with_its_problems(page, endpoint):
    graph = desk(endpoint)
    text = graph.read_text()
    with viewer(graph, page=page) as url:
        page.goto(url)
        expect(page.get_by_text("No problems")).to_be_visible()
        graph.write_text(text.replace("next: evaluate", "next: evaluat"))
        expect(page.locator(".card").first).to_contain_text('desk.yaml:7 unknown-nodeno node "evaluat". Did you mean')
        expect(page.locator(".node.missing")).to_contain_text("evaluat")
        graph.write_text("nodes: [")
        expect(page.get_by_text("this is its last picture")).to_be_visible()


def test_markup_stays_text_and_subgraphs_are_boxed(page):
    inner = cogloom.Graph(start="开始", nodes={"开始": {"use": "respond", "next": "end"}})
    graph = cogloom.Graph(name=MARKUP, start=MARKUP, nodes={MARKUP: {"use": inner, "next": "end"}})

    page.goto(saved(graph.run(MARKUP, model=ScriptedModel(text=MARKUP * 9)).run_id))

    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".cluster text")).to_have_text(MARKUP)
    expect(page.locator(".node.selected")).to_contain_text("开始")
    expect(page.locator(".detail pre").last).to_have_text(MARKUP * 9)
    assert page.locator("img").count() == 0


def test_a_run_that_cannot_be_read_is_an_error_and_no_empty_page(endpoint):
    run = refunded(endpoint)
    with sqlite3.connect("home/cogloom.db") as database:
        database.execute("DROP TABLE scores")

    result = cli("view", run.run_id, "-o", "page.html")

    assert "no such table: scores" in result.stderr
    assert not Path("page.html").exists()


def test_a_damaged_and_unfinished_record_shows_what_there_is(page, endpoint):
    run = refunded(endpoint)
    with sqlite3.connect("home/cogloom.db") as database:
        database.execute("UPDATE events SET data = '{broken' WHERE seq IN (1, 3)")
        database.execute("DELETE FROM events WHERE seq > ?", [len(run.events) - 3])
        database.execute("DELETE FROM texts")
        database.execute("UPDATE runs SET status = 'running'")

    page.goto(saved(run.run_id))

    expect(page.locator(".head")).to_contain_text("2 events could not be read")
    expect(page.locator(".head .pill")).to_contain_text("interrupted")
    expect(page.locator(".row").last).to_contain_text("Did not end")
    expect(page.locator(".node[data-node]")).to_have_count(4)
    page.get_by_text("Did not end").click()
    page.keyboard.press("ArrowUp")
    page.get_by_text("earlier message in the prompt").click()
    expect(page.locator(".detail")).to_contain_text("missing from the record")


def test_parallel_items_stand_in_their_order_and_a_failure_shows_on_its_visit(page):
    @cogloom.node(reads=["item"], writes=["answer"])
    async def slow(state):
        await asyncio.sleep(state["item"])
        return {"answer": "ok"}

    steps = {"one": {"use": slow, "next": "two"}, "two": {"use": slow, "next": "end"}}
    inner = cogloom.Graph(start="one", nodes=steps, state={"item": {"default": 0.0}})
    each = {"use": inner, "each": {"in": "waits", "into": "rows"}, "next": "boom"}
    nodes = {"all": each, "boom": {"use": cogloom.node(lambda state: 1 / 0), "next": "end"}}
    graph = cogloom.Graph(start="all", nodes=nodes, state={"waits": {"default": []}, "rows": {"default": []}})
    first, second = graph.run({"waits": [0.05, 0]}), graph.run({"waits": [0, 0.05]})

    page.goto(saved(first.run_id))
    expect(page.locator(".visit b")).to_have_text(["all", "one", "two", "one", "two", "boom"])
    expect(page.locator(".gist .tag")).to_have_text(["item 1", "item 1", "item 2", "item 2"])
    expect(page.locator(".detail .problem")).to_contain_text("ZeroDivisionError")
    page.goto("about:blank")
    page.goto(saved(first.run_id, second.run_id))
    expect(page.locator(".parting")).to_have_text("They took the same path, and wrote the same.")


def test_only_the_rows_in_sight_exist_in_a_long_run(page):
    write(
        "tick.py",
        """
        import cogloom

        @cogloom.node(writes=["n"], routes=["on", "off"])
        async def tick(state):
            return {"n": state["n"] + 1, "route": "on" if state["n"] < 499 else "off"}
        """,
    )
    nodes = {"tick": {"use": "tick.py:tick", "routes": {"on": "tick", "off": "end"}}}
    graph = {
        "start": "tick",
        "nodes": nodes,
        "limits": {"visits": 500},
        "state": {"n": {"type": "integer", "default": 0}},
    }
    cogloom.load(write("long.json", json.dumps(graph))).run()

    page.goto(saved())
    page.locator(".row").last.wait_for()
    page.keyboard.press("PageUp")

    expect(page.locator(".detail")).to_contain_text("n 489 → 490")
    assert page.locator(".row").count() < 40


def test_a_memory_is_shown_on_its_speakers_day(page, memory):
    memory.add({"text": "Ana signed the lease.", "time": "2026-06-30T19:30:00-08:00"}, user="ana")
    with viewer(page=page) as url:
        page.goto(f"{url}#/memory")

        expect(page.locator(".item").first).to_contain_text("Jun 30, 2026, 7:30")
