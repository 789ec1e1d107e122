"""Finding runs by what they said and did, and going from production's figures to a failure's runs, blame and suite."""

import json
import re
import shutil
import sqlite3
import threading
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

import cogloom
from cogloom import Graph, ScriptedModel
from cogloom.stores import tables
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.stores.scores import Score, Scores
from cogloom.viewer import run_list
from cogloom.viewer.failure_groups import FailureGroups
from support.browsing import MARKUP, ask, assert_readable, viewer
from support.endpoint import error, tool_calls
from support.serving import eventually
from support.shell import cli, write
from support.stored import RELEASED

KEY = "sk-live-0123456789"
LOOP = {"execute": {"use": "execute", "next": "respond"}, "respond": {"use": "respond", "next": "end"}}


def find_order(order: str) -> str:
    """Finds an order."""
    if order.startswith("locked"):
        raise cogloom.ToolError("The warehouse is shut.")
    return "Found."


def serve_order(question, order, answer, *, limits=None, approval="never", **options):
    tools = {"find_order": {"use": find_order, "read_only": True}}
    if approval == "required":
        tools = {"find_order": {"use": find_order, "approval": approval}}
    graph = Graph(name="desk", tools=tools, start="execute", nodes=LOOP, limits=limits or {})
    model = ScriptedModel(text=[ScriptedModel.call("find_order", order=order), answer])
    return graph.run(question, model=model, **options).run_id


def change_run(run_id, **values):
    with open_database().writing() as connection:
        connection.execute(update(tables.runs).filter_by(run_id=run_id).values(**values))


def list_runs(url, **query):
    status, body = ask(url, "GET", f"/api/runs?{urlencode(query)}")
    assert status == 200, body
    return json.loads(body)


def find_runs(url, **query):
    return [run["run_id"] for run in list_runs(url, **query)["runs"]]


def test_the_list_shows_what_came_of_each_run_and_is_sorted_filtered_and_searched(page):
    serve_order("Kettle?", "ZX-1", f"It has shipped. {MARKUP}", run_id="kettle", tags={"plan": "pro", "eu": "a, b"})
    serve_order("Lamp?", "locked-2", "I cannot tell.", run_id="lamp", tags={"plan": "pro"}, user="ana")
    serve_order("Desk?", "ZX-3", "Never said.", run_id="desk", limits={"model_calls": 1})
    serve_order("Sofa?", "ZX-4", "Never said.", run_id="sofa", approval="required")
    noting = {"note": {"use": "set", "with": {"values": {"note": {"items": ["rug"]}}}, "next": "end"}}
    state = {"order": {"default": 0}, "note": {"default": {}}}
    shop = Graph(name="shop", start="note", nodes=noting, state=state, output="note")
    shop.run({"order": 77}, run_id="rug")
    cogloom.give_feedback("lamp", 0, "No help at all")
    cogloom.give_feedback("kettle", 1)
    Scores(open_database()).save(Score("kettle", "polite", 0.75, True))
    change_run("kettle", cost=0.0123, seconds=2.5)
    change_run("lamp", cost=0.5, seconds=1.5)
    change_run("rug", cost=None)
    with viewer(page=page) as url:
        page.goto(url)
        rows = page.locator("tbody tr")
        inputs = page.locator("tbody a")

        kettle = rows.filter(has_text="Kettle?")
        expect(kettle).to_contain_text(f"It has shipped. {MARKUP}")
        expect(kettle.locator("td").nth(4)).to_have_text("polite 0.75")
        expect(kettle.locator("td").nth(6)).to_have_text("0.0123")
        expect(kettle.locator("td").nth(8)).to_have_text("2.5 s")
        expect(rows.filter(has_text="Lamp?").locator("td").nth(5)).to_have_text("0.00 ✕No help at all")
        expect(rows.filter(has_text="Desk?")).to_contain_text("The limit on model_calls")
        expect(rows.filter(has_text="Sofa?")).to_contain_text("find_order waits for a decision.")
        expect(rows.filter(has_text="order: 77")).to_contain_text("items: (rug)")
        assert not re.search(r'[{]|--\w|\["', page.locator("tbody").inner_text())
        assert_readable(page)

        page.get_by_label("Sort by Cost").click()
        expect(inputs).to_contain_text(["Lamp?", "Kettle?", "order: 77"])
        expect(page.get_by_label("Sort by Cost")).to_be_focused()
        page.get_by_label("Sort by Cost").click()
        expect(inputs).to_contain_text(["Kettle?", "Lamp?", "order: 77"])  # An unknown cost is not the lowest.
        page.get_by_label("Sort by polite").click()
        expect(inputs.first).to_have_text("Kettle?")
        page.get_by_label("Sort by Feedback").click()
        expect(inputs).to_contain_text(["Lamp?", "Kettle?"])

        page.get_by_label("Search").fill("WAREHOUSE")
        expect(inputs).to_have_text(["Lamp?"])
        expect(page.locator(".match")).to_have_text(re.compile("In its error: .*The warehouse is shut."))
        page.get_by_label("Search").fill("zx-3")
        expect(page.locator(".match")).to_have_text("In its tool call: find_order order: ZX-3")
        page.get_by_label("Search").fill("")

        page.get_by_label("Failing").check()
        expect(inputs).to_have_text(["Lamp?", "Desk?"])
        page.get_by_role("button", name="plan=pro").click()
        expect(inputs).to_have_text(["Lamp?"])
        page.get_by_label("Failing").uncheck()
        page.get_by_label("Tags").fill("eu=a, b, plan=pro")
        page.keyboard.press("Enter")
        expect(inputs).to_have_text(["Kettle?"])
        page.goto(f"{url}#/runs?since=1h")
        expect(inputs).to_have_count(5)  # Until then, the filters are those of the list before.
        page.get_by_label("Version").select_option(shop.version)
        expect(inputs).to_have_text(["order: 77"])


@pytest.mark.parametrize("store", ["embedded", "shared"])
def test_a_search_finds_answers_calls_and_errors_and_keeps_no_secret_and_nothing_of_a_removed_run(store, request):
    if store == "shared":
        request.getfixturevalue("shared")
    long_answer = f"{'And so on. ' * 200}Die Straße ist 100% frei, {KEY}."
    serve_order("One", f'say "Ünal"\n{KEY}', long_answer, run_id="one", user="ana", tool_context={"api_key": KEY})
    serve_order("Two", "locked", cogloom.ModelError("The server is overloaded."), run_id="two", user="bo")
    serve_order("Three", "ZX-3", "It went by barge.", run_id="three", user="cy", approval="required")
    cogloom.give_feedback("one", 0.25, "Far too Long")
    with viewer() as url:
        for words, found in [
            ("STRASSE 100%", ["one"]),
            ('"ünal" find_order', ["one"]),
            ("too long", ["one"]),
            ("warehouse overloaded", ["two"]),
            ("frei overloaded", []),
            ("1_0", []),
            ("barge", []),
            ("zx-3", ["three"]),  # The call has not been made.
            (KEY, []),
        ]:
            assert find_runs(url, q=words) == found, words
        assert find_runs(url, sort="score:feedback", q="find_order") == ["one", "three", "two"]
        assert find_runs(url, sort="tokens", order="rising", failing="true") == ["two", "one"]
        assert find_runs(url, sort="score:feedback", order="rising", failing="true") == ["one", "two"]
        for wrong in ("sort=tool_context", "tag=plan", "since=soon", "like=three", "like=one&among=until%3Dx"):
            assert ask(url, "GET", f"/api/runs?{wrong}")[0] == 400, wrong

        graph = Graph(
            name="desk", tools={"find_order": {"use": find_order, "approval": "required"}}, start="execute", nodes=LOOP
        )
        [pending] = cogloom.load_run("three").pending
        graph.resume("three", approve=[pending.id], model=ScriptedModel(text="It went by barge."))
        assert find_runs(url, q="barge") == ["three"]

        assert cli("memory", "forget", "--user", "ana").returncode == 0
        assert cli("runs", "prune", "--older-than", "0", "--user", "bo").returncode == 0
        assert find_runs(url, q="find_order") == ["three"]
    with open_database().reading() as connection:
        assert connection.scalars(select(tables.run_words.c.run_id)).all() == ["three"]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_runs_of_an_older_format_are_found_and_have_their_answer_and_tokens(number):
    shutil.unpack_archive(RELEASED / f"format-{number}.tar.xz", ".", filter="data")
    with viewer() as url:
        [run] = list_runs(url, q="marlow", user="ana", status="completed", graph="planner")["runs"]
        by_tokens = list_runs(url, sort="tokens")["runs"]

    assert run["answer"] == "Edith Marlow"
    assert run["tokens"] == f"{cogloom.load_run('finished').usage.tokens:,}"
    counts = [int(each["tokens"].replace(",", "")) for each in by_tokens]
    assert counts == sorted(counts, reverse=True)


def test_a_search_of_many_unread_runs_says_that_it_is_not_whole_and_goes_on(monkeypatch):
    serve_order("Old", "ZX-1", "It went by barge.", run_id="old")
    with sqlite3.connect("home/cogloom.db") as database:
        row = "SELECT ?, owner, room, graph, input, status, started + 1, updated, '{}' FROM runs WHERE run_id = 'old'"
        columns = "run_id, owner, room, graph, input, status, started, updated, tool_context"
        database.executemany(f"INSERT INTO runs ({columns}) {row}", [(f"r{n}",) for n in range(500)])
    monkeypatch.setattr(run_list, "_FIRST_SECONDS", 0)

    first, second = (
        run_list.runs_for(Record(open_database()), run_list.Search(q="barge"), FailureGroups()) for _ in range(2)
    )

    assert first["progress"] == "Reading 1 older run for the first time, so this list is not yet whole."
    assert second["progress"] is None
    assert [run["run_id"] for run in second["runs"]] == ["old"]


def launch_two_versions(endpoint):
    """Records 12 good runs of one version, and 12 of the next, of which 8 get a complaint and 2 fail."""
    write(
        "tools.py",
        '''
        def refund(order: str) -> str:
            """Pays an order back."""
            with open("refunds.txt", "a") as file:
                file.write(order + "\\n")
            return "Refunded."
        ''',
    )
    keys = {"name": "../desk", "tools": {"refund": {"use": "tools.py:refund"}}, "start": "execute", "nodes": LOOP}
    graphs = []
    for instructions, answer in [("Be kind.", "It is paid."), ("Be brief.", "It is lost.")]:
        graphs.append(cogloom.load(write("desk.yaml", json.dumps(keys | {"instructions": instructions}))))
        for number in range(12):
            is_bad = answer == "It is lost." and number >= 2
            reply = error(400, f"No room. {MARKUP}") if is_bad and number < 4 else answer
            endpoint.script(text=[tool_calls(("1", "refund", '{"order": "A7"}')), reply])
            run = graphs[-1].run(f"Refund order {number}.", user=f"user{number}")
            if run.status == "completed":
                cogloom.give_feedback(run.run_id, float(not is_bad), "My money never came" if is_bad else "")
            change_run(run.run_id, started=tables.runs.c.started - (3 - len(graphs)) * 3 * 86400, cost=0.01)
    return [graph.version for graph in graphs]


def test_production_shows_the_worse_version_and_a_group_leads_to_its_runs_a_suite_and_blame(page, endpoint):
    old, new = launch_two_versions(endpoint)
    with viewer(page=page) as url:
        page.goto(url)
        page.get_by_role("link", name="Production").click()

        [worse] = [line for line in str(cogloom.run_stats("version")).splitlines() if line.startswith("Worse")]
        expect(page.locator(".worse")).to_have_text([worse])
        expect(page.locator(".tiles .card")).to_contain_text(
            ["24", "41.7%10 runs", "0.64", re.compile("0.2400 in all")]
        )
        expect(page.locator(".versions tbody tr")).to_contain_text([re.compile(rf"{new}.*0.20 \(worse\)"), old])
        expect(page.locator(".trend h4")).to_have_text(["Runs", "Failing", "feedback", "Cost a run", "Time"])
        failing_days = page.locator(".trend", has_text="Failing").locator(".column")
        expect(failing_days).to_contain_text(["failing: 0.0%", "no data", "no data", "failing: 83.3%"])
        groups = page.locator(".failure")
        expect(groups).to_contain_text([f"8 in {new}", MARKUP])
        assert_readable(page)

        failing_days.last.click()
        expect(page.locator(".pager")).to_have_text("1 to 12 of 12")
        page.go_back()
        page.get_by_role("link", name="8 runs").click()
        expect(page.locator(".group-note")).to_contain_text("feedback: My money never came")
        expect(page.locator(".pager")).to_have_text("1 to 8 of 8")
        page.get_by_label("User").fill("user5")
        expect(page.locator("tbody a")).to_have_text(["Refund order 5."])
        page.go_back()

        groups.first.get_by_role("button", name="Add to a suite").click()
        expect(page.locator(".preview")).to_contain_text("This writes desk-regressions.yaml, a new suite of 8")
        expect(page.locator(".preview tbody tr").first).to_contain_text("My money never came")
        assert not Path("desk-regressions.yaml").exists()
        page.get_by_role("button", name="Add them").click()
        expect(groups.first).to_contain_text("Added 8 scenarios to desk-regressions.yaml.")
        assert cli("runs", "scenario", "--failing", "--status", "completed", "-o", "same.yaml").returncode == 0
        assert Path("desk-regressions.yaml").read_text() == Path("same.yaml").read_text()

        def reply(request):
            return "It is paid." if request["messages"][-1]["role"] == "tool" else refund

        refund = tool_calls(("1", "refund", '{"order": "A7"}'))
        endpoint.script(text=reply)
        refunds = Path("refunds.txt").read_text()
        groups.first.get_by_role("button", name="Blame a run").click()
        page.get_by_label("Text that a good answer has").fill("paid")
        page.get_by_role("button", name="Start").click()
        expect(groups.first.locator(".blamed").first).to_contain_text("It began at execute")
        assert Path("refunds.txt").read_text() == refunds
        page.reload()
        page.get_by_role("link", name="Rescued fork").click()
        expect(page.locator(".heads")).to_contain_text("It is paid.")


def test_a_group_is_written_only_as_it_was_previewed_and_to_a_file_that_was_offered(endpoint):
    endpoint.script(text=error(400, "No room."))
    graph = cogloom.load(write("desk.yaml", json.dumps({"start": "execute", "nodes": LOOP})))
    run_id = graph.run("Hello").run_id
    with viewer() as url:

        def add(file, stamp, **headers):
            body = json.dumps({"file": file, "stamp": stamp})
            return ask(url, "POST", f"/api/runs/{run_id}/group-suite", body, **headers)

        def preview(file):
            return ask(url, "GET", f"/api/runs/{run_id}/group-preview?file={file}")

        stamp = json.loads(preview("scenarios.jsonl")[1])["stamp"]
        assert preview("desk.yaml")[0] == 400
        assert "can add these runs only to" in add("other.jsonl", stamp)[1]
        assert add("scenarios.jsonl", stamp, Authorization="")[0] == 401
        assert ask(url, "POST", f"/api/runs/{run_id}/blame", "{}", Authorization="")[0] == 401
        assert list(Path().glob("*.jsonl")) == []

        typed = write("scenarios.jsonl", '{"id": "mine", "input": "Hi"}\n').read_text()
        assert "changed since this preview" in add("scenarios.jsonl", stamp)[1]
        assert Path("scenarios.jsonl").read_text() == typed
        assert add("scenarios.jsonl", json.loads(preview("scenarios.jsonl")[1])["stamp"])[0] == 200
        assert f"has the run {run_id} already" in preview("scenarios.jsonl")[1]


def test_a_run_is_found_by_what_it_does_while_it_goes_on():
    found = []

    def search(order: str) -> str:
        """Searches the viewer, in the middle of the run."""
        found.append(find_runs(url, q=order))
        return "Done."

    graph = Graph(tools={"search": {"use": search, "read_only": True}}, start="execute", nodes=LOOP)
    calls = [ScriptedModel.call("search", order=order) for order in ("ZX-1", "ZX-2")]
    with viewer() as url:
        graph.run("Go", run_id="live", model=ScriptedModel(text=[*calls, "Done."]))

    assert found == [["live"], ["live"]]


def test_nothing_shows_of_a_user_who_was_erased_since_and_no_other_run_takes_the_place_of_theirs():
    for run_id, user, comment in [("r12", "bo", "Order 1 never came"), ("r1", "ana", "Order 5550123 never came")]:
        cogloom.give_feedback(serve_order("Well?", "ZX-1", "Sorry.", run_id=run_id, user=user), 0, comment)
    with viewer() as url:
        assert list_runs(url, like="r12")["group"] == "feedback: Order 5550123 never came"
        assert "r1" in json.loads(ask(url, "POST", "/api/runs/r1/blame", "{}")[1])["blames"]
        eventually(lambda: '"is_going_on":false' in ask(url, "GET", "/api/blames")[1])

        assert cli("memory", "forget", "--user", "ana").returncode == 0

        assert list_runs(url, like="r12")["group"] == "feedback: Order 1 never came"
        assert json.loads(ask(url, "GET", "/api/blames")[1]) == {"blames": {}}
        assert "may have been erased" in ask(url, "GET", "/api/runs/r1?stamp=completed")[1]
        assert "may have been erased" in ask(url, "POST", "/api/runs/r1/label", '{"is_right": true}')[1]
    assert "label" not in cogloom.load_run("r12").scores


def test_blame_is_started_once_can_be_stopped_and_says_why_it_cannot_be_done(endpoint):
    endpoint.script(text="It is lost.")
    graph = cogloom.load(write("desk.yaml", json.dumps({"start": "execute", "nodes": LOOP})))
    other = cogloom.evaluate(graph, [{"input": "Hi", "ground_truth": "lost"}], ["contains"])
    run_id = graph.run("Hello", run_id=other.eval_id[:2]).run_id  # It is the run that is blamed, and not the eval.
    has_asked = threading.Event()

    def never_reply(_):
        has_asked.set()
        endpoint.closing.wait()

    endpoint.script(text=never_reply)
    with viewer() as url:

        def act(deed, body):
            return json.loads(ask(url, "POST", f"/api/runs/{run_id}/{deed}", json.dumps(body))[1])["blames"][run_id]

        assert act("blame", {"expect": "paid"})["is_going_on"]
        assert has_asked.wait(60)
        assert act("blame", {"expect": "paid"})["is_going_on"]
        assert act("stop-blame", {})["report"].startswith("Blame was stopped.")
        assert len(endpoint.requests) == 3  # The eval's, the run's, and that of one try.

        act("blame", {})
        eventually(lambda: "nobody has complained" in ask(url, "GET", "/api/blames")[1])
        assert "--" not in ask(url, "GET", "/api/blames")[1]


def test_with_nothing_recorded_both_pages_say_so_and_make_no_store(page):
    with viewer(page=page) as url:
        page.goto(url)
        expect(page.get_by_text("Start one in this folder")).to_be_visible()
        page.get_by_role("link", name="Production").click()
        expect(page.get_by_text("This page sums up the runs")).to_be_visible()
    assert not Path("home").exists()
