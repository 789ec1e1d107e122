"""Nobody approves anything but what they saw, and a decision that is not the one taken is refused."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

import cogloom
from cogloom.stores.connect import open_database
from cogloom.stores.jobs import Jobs
from cogloom.viewer.form_values import read_named_values, read_value, show_value
from support.agents import plan, verdict
from support.browsing import MARKUP, assert_readable, card, saved, viewer, waiting_for_three, watched_page
from support.endpoint import tool_calls
from support.serving import eventually, served
from support.shell import cli, cli_json, write


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def forgive_refusals(page):
    page.faults[:] = [fault for fault in page.faults if "400" not in fault]


def test_a_queued_decision_shows_to_everyone_and_a_second_one_is_refused(page, browser):
    run = waiting_for_three("paying")
    with viewer(run.run_id, page=page) as url, watched_page(browser) as other:
        page.goto(url)
        other.goto(url)
        expect(card(other, "Bo").get_by_label("euros")).to_have_value("200")
        other.route("**/decisions?*", lambda route: route.fulfill(json={}))  # It hears no news.
        Path("hold").touch()
        press(card(page, "Ana"), "Approve")
        card(page, "Bo").get_by_label("euros").fill("5")
        press(card(page, "Bo"), "Approve")
        expect(card(page, "Bo")).to_contain_text("This is sent when the run next pauses")

        page.reload()
        expect(card(page, "Bo")).to_contain_text("operator approved with an edit. This is sent when")
        expect(card(page, "Bo").get_by_role("button")).to_have_count(0)

        for button in ("Reject", "Approve"):
            with other.expect_response("**/decide") as answer:
                press(card(other, "Bo"), button)
            assert "already decided (approve, with an edit)" in answer.value.json()["error"]
        other.unroute_all()
        expect(card(other, "Bo")).to_contain_text("What you gave here was not used.")
        expect(card(other, "Bo").locator(".value")).to_have_text(["Bo", "5"])
        expect(card(other, "Bo")).to_contain_text("Changed from 200")
        assert_readable(other)
        forgive_refusals(other)

        # A queued edit that the tool does not take comes back, and does not pass for taken.
        card(page, "Cy").get_by_label("euros").fill("2.5")
        press(card(page, "Cy"), "Approve")
        expect(card(page, "Cy")).to_contain_text("This is sent when")
        Path("hold").unlink()
        expect(card(page, "Cy")).to_contain_text("A queued decision was not taken.")
        expect(card(page, "Cy").get_by_label("euros")).to_have_value("2.5")
        expect(card(other, "Cy").get_by_label("euros")).to_have_value("200")
        press(card(other, "Cy"), "Reject")
        expect(card(page, "Cy")).to_contain_text("settled elsewhere (operator rejected)")
        expect(page.locator(".head .pill")).to_contain_text("completed")
        other.get_by_role("tab", name="Transcript").click()
        expect(other.locator(".transcript")).to_contain_text("to: Bo, euros: 5")
    assert Path("paid.txt").read_text() == "Ana 200\nBo 5\n"


def test_a_decision_that_the_http_api_has_accepted_stands_until_it_is_recorded(page):
    run = waiting_for_three("paying")
    ana, bo, _ = (pending.id for pending in run.pending)
    path = f"/v1/runs/{run.run_id}/resume"
    jobs = Jobs(open_database())
    no_worker = jobs.lease(run.run_id)
    no_worker.take()
    with served("pay.json") as api, viewer(run.run_id, page=page) as url:
        page.goto(url)
        expect(page.locator(".pending")).to_have_count(3)
        with ThreadPoolExecutor() as pool:
            rejecting = pool.submit(api.post, path, json={"reject": [ana]})
            expect(card(page, "Ana")).to_contain_text("operator rejected. This is sent when")

            assert "already decided (reject)" in api.post(path, json={"approve": [ana]}).json()["error"]["message"]
            with pytest.raises(cogloom.InputError, match=r"already decided \(reject\)"):
                cogloom.load("pay.json").resume(run.run_id, approve=[ana])
            press(card(page, "Bo"), "Approve")
            expect(card(page, "Bo")).to_contain_text("operator approved")
            assert rejecting.result().status_code == 200
        no_worker.release()
        eventually(lambda: jobs.get(run.run_id) is None)

    decisions = [each for event in cogloom.load_run(run.run_id).events for each in getattr(event, "decisions", ())]
    assert [(each.id, each.choice) for each in decisions] == [(bo, "approve"), (ana, "reject")]


SHOP = """
from pathlib import Path

def ship(to: str, items: list[dict], express: bool = False) -> str:
    "Ships."
    Path("shipped.txt").write_text(repr([to, items, express]))
    return "Shipped."
"""
AGENT = """
tools: {ship: {use: "shop.py:ship"}}
start: execute
nodes:
  execute: {use: execute, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: execute, replan: execute, escalate: respond, terminate: respond}}
  respond: {use: respond, next: end}
"""


def test_an_escalated_call_shows_its_reason_and_its_arguments_in_fields_and_words_stop_an_approval(page, endpoint):
    reason = f"The address is not the customer's. {MARKUP}"
    arguments = {"to": "Lyon\u202e\x1b", "items": [{"sku": "007", "count": 2}]}
    endpoint.script(
        text=[tool_calls(("1", "ship", json.dumps(arguments))), "It is on its way."],
        EvaluationResult=[verdict("ESCALATE") | {"progress_assessment": reason}, verdict("TERMINATE", 0.5)],
    )
    write("shop.py", SHOP)
    run = cogloom.load(write("shop.yaml", AGENT)).run("Ship it.")
    waiting = page.locator(".pending")
    page.goto(saved(run.run_id))
    expect(waiting.locator(".escalation blockquote")).to_have_text(reason)
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        expect(waiting.locator(".escalation")).to_have_text(f"The evaluator escalated this call{reason}")
        expect(page.locator(".row .pill")).to_contain_text(["escalate"])
        expect(waiting).not_to_contain_text("{")
        expect(waiting).to_contain_text("characters that cannot be seen: U+001B, U+202E")
        expect(waiting.get_by_label("items")).to_have_value("- sku: '007'\n  count: 2")

        waiting.get_by_label("Reason").fill("Only one.")
        press(waiting, "Approve")
        expect(waiting.get_by_role("alert")).to_contain_text("an approval would drop your words")
        expect(waiting.get_by_role("button", name="Approve")).to_be_focused()
        waiting.get_by_label("Reason").clear()
        waiting.get_by_label("items").fill("- sku: [")
        press(waiting, "Approve")
        expect(waiting.get_by_role("alert")).to_contain_text('"items" cannot be read')
        assert_readable(page)
        forgive_refusals(page)

        waiting.get_by_label("to", exact=True).fill("10")
        waiting.get_by_label("items").fill("- sku: 008\n  count: 1\n  by: 2027-01-05 10:00:00")
        press(waiting, "Add an argument")
        page.keyboard.type("express: true")
        press(waiting, "Approve")
        expect(page.locator(".head")).to_contain_text("It is on its way.")
    items = [{"sku": "008", "count": 1, "by": "2027-01-05 10:00:00"}]
    assert Path("shipped.txt").read_text() == repr(["10", items, True])


@pytest.mark.parametrize("typed", ["note: bug #2", "note: &more words", "note: !now go", "note: a\nnote: b"])
def test_a_field_is_refused_if_yaml_would_drop_some_of_it(typed):
    with pytest.raises(cogloom.InputError, match="cannot be read"):
        read_named_values("More arguments", typed)


def test_a_field_reads_back_as_the_value_that_it_shows():
    texts = ["#1", "a #b", "007", "1e999", "true", "null", "", "2027-01-05", "a\r\nb\n", "\x85😀", "\u2028", "*", "<<"]
    for value in [*([text] for text in texts), {"1": [1e100, -0.5, 2**70, None, False, {}, []], "#": {"<<": "="}}]:
        assert json.dumps(read_value("items", show_value(value), value)) == json.dumps(value)


REVIEWED = """
start: plan
nodes:
  plan: {use: plan, next: review}
  review: {use: review, routes: {approved: end, revise: plan, rejected: end}}
"""


def test_a_removed_step_leaves_no_reference_and_words_in_a_review_are_not_dropped(page, endpoint):
    endpoint.script(Plan=plan("Find the maker", ("Who founded #1?", "1"), ("Where was #2 born?", "2"), "Close bug #2"))
    run = cogloom.load(write("reviewed.yaml", REVIEWED)).run("Tell me of the maker, and close bug #2.")
    (review,) = run.pending
    dangling = [{"id": "3", "goal": "Where was #2 born?"}]
    refused = cli("resume", run.run_id, "--edit", f"{review.id}={json.dumps(dangling)}")
    assert 'step "3" refers to #2, which was removed' in refused.stderr

    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        page.get_by_label("Remove step 2").click()
        expect(page.get_by_label("Step 3", exact=True)).to_be_focused()
        expect(page.locator(".pending")).to_contain_text("This used the result of step 2.")
        page.get_by_label("Reason").fill("Ask for the year too.")
        press(page, "Approve")
        expect(page.locator(".pending").get_by_role("alert")).to_contain_text("Send them with Send back")
        expect(page.get_by_label("Reason")).to_have_value("Ask for the year too.")
        forgive_refusals(page)
        page.get_by_label("Reason").clear()
        press(page, "Approve")
        expect(page.locator(".head .pill")).to_contain_text("completed")

    (decision,) = [each for event in cogloom.load_run(run.run_id).events for each in getattr(event, "decisions", ())]
    assert decision.arguments["plan"][1:] == [
        {"id": "3", "goal": "Where was [Who founded #1?] born?", "needs": ["1"]},
        {"id": "4", "goal": "Close bug #2", "needs": []},
    ]


FORM = """
from typing import Literal, TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

class Asked(TypedDict):
    input: str
    answer: str

class Seat(BaseModel):
    code: str
    row: int
    side: Literal["aisle", "window"] = "aisle"

def ask(state):
    return {"answer": repr(interrupt({"flight": "LY 7", "free": [3, 4]}, response_schema=Seat))}

app = StateGraph(Asked).add_node(ask).add_edge(START, "ask").compile()
"""


def test_an_apps_schema_is_a_form(page):
    write("form.py", FORM)
    run = cogloom.load(write("form.yaml", "start: a\nnodes: {a: {use: 'form.py:app', next: end}}")).run("Go.")
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        expect(page.locator(".pending .question")).to_have_text("flight: LY 7 free: - 3 - 4")
        expect(page.locator(".card", has_text="Asked a person")).to_contain_text("flight: LY 7, free: (3, 4)")
        expect(page.locator(".pending")).to_contain_text("Takes aisle or window.")
        page.get_by_label("code").fill("12")
        page.get_by_label("row", exact=True).fill("3")
        press(page, "Reply")
        expect(page.locator(".head")).to_contain_text("Seat(code='12', row=3, side='aisle')")


GATED = """\
graph: echo.yaml
evaluators: [contains, {use: regex, name: calm, with: {pattern: "^[^!]*$"}}]
gate: {contains: {min: 1}}
scenarios:
  - {input: Lima, ground_truth: Lima}
"""


def test_a_run_joins_a_suite_only_with_something_to_score_it_by(page, endpoint):
    endpoint.script(text=["In Lima", "In Quito", "Go away!", lambda request: "In Lima, Quito"])
    graph = write("echo.yaml", 'start: say\nnodes: {say: {use: prompt, with: {prompt: "{{ input }}"}, next: end}}')
    cli_json("eval", write("suite.yaml", GATED))
    good = cogloom.load(graph).run("Quito")
    rude = cogloom.load(graph).run("Cusco")
    cli("eval", "suite.yaml", "--runs")
    with viewer(good.run_id, page=page) as url:
        page.goto(url)
        press(page, "Add to a suite")
        page.get_by_label("Expected output").fill(" ")
        press(page, "Add it")
        expect(page.locator("dialog").get_by_role("alert")).to_contain_text("Give the output that you expect")
        assert Path("suite.yaml").read_text() == GATED
        forgive_refusals(page)
        page.get_by_label("Expected output").fill("Quito")
        press(page, "Add it")
        expect(page.locator(".head")).to_contain_text("Added to suite.yaml.")

        page.goto(f"{url}#/run/{rude.run_id}")
        expect(page.locator(".head")).to_contain_text("Go away!")
        press(page, "Add to a suite")
        expect(page.get_by_label("Expected output")).to_have_value("")
        press(page, "Add it")
        expect(page.locator(".head")).to_contain_text("Its gate now also has completed.")

    again = cli_json("eval", "suite.yaml")
    assert len(again["scenarios"]) == 3
    assert again["passed"]
