"""What a person decides in the viewer is what happens, or they are told."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

import cogloom
from support.agents import plan, prompt_of, verdict
from support.browsing import assert_readable, card, saved, viewer, waiting_for_three
from support.shell import ROOT, cli_json, write


def test_an_edit_survives_other_decisions_and_a_reload_and_the_cards_stay_while_a_tool_runs(page):
    run = waiting_for_three("paying")
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        card(page, "Bo").get_by_label("euros").fill("5")
        card(page, "Cy").get_by_label("Reason").fill("Not owed.")
        page.reload()
        place = card(page, "Bo").bounding_box()
        Path("hold").touch()
        card(page, "Ana").get_by_role("button", name="Approve").dblclick()
        expect(card(page, "Ana")).to_contain_text("operator approved")
        expect(page.locator(".head .pill")).to_contain_text("running")
        assert card(page, "Bo").bounding_box() == pytest.approx(place, abs=1)

        card(page, "Bo").get_by_role("button", name="Approve").click()
        expect(card(page, "Bo")).to_contain_text("This is sent when the run next pauses")
        assert_readable(page)
        Path("hold").unlink()
        card(page, "Cy").get_by_role("button", name="Reject").click()

        expect(page.locator(".head")).to_contain_text("Not owed.")
        expect(page.locator(".pending")).to_have_count(0)
    assert Path("paid.txt").read_text() == "Ana 200\nBo 5\n"


def test_giving_up_is_for_one_question(page):
    run = waiting_for_three("asking")
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        card(page, "Bo").get_by_label("Your answer").fill("5")
        card(page, "Cy").get_by_label("Your answer").fill("7")
        card(page, "Bo").get_by_role("button", name="Give up").click()
        expect(card(page, "Bo").get_by_role("alert")).to_contain_text("Giving up would drop your answer.")
        assert "400" in page.faults.pop()
        card(page, "Ana").get_by_role("button", name="Give up").click()
        expect(card(page, "Ana")).to_contain_text("operator gave up")
        for name in ("Bo", "Cy"):
            card(page, name).get_by_role("button", name="Answer").click()
        expect(page.locator(".head .pill")).to_contain_text("completed")
    assert cogloom.load_run(run.run_id).output == ["gave up", "5", "7"]


def test_a_decision_that_another_tab_got_in_before_says_so(page):
    run = waiting_for_three("paying")
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        card(page, "Bo").get_by_label("euros").fill("5")
        page.route("**/decisions?*", lambda route: route.fulfill(json={}))  # It hears no news.
        ids = [pending.id for pending in run.pending]
        cogloom.load("pay.json").resume(run.run_id, approve=ids[:2])
        card(page, "Ana").get_by_role("button", name="Reject").click()

        expect(card(page, "Ana").get_by_role("alert")).to_contain_text("already decided (approve)")
        page.unroute_all()
        assert "400" in page.faults.pop()
        card(page, "Cy").get_by_role("button", name="Approve").click()
        expect(page.locator(".head .pill")).to_contain_text("completed")
        for name in ("Ana", "Bo"):
            expect(card(page, name)).to_contain_text(
                "settled elsewhere (operator approved). What you gave here was not"
            )
        assert_readable(page)


def test_a_plan_is_edited_step_by_step(page, endpoint):
    steps = plan("Who founded Lumen?", ("Who pays?", "1"), ("Who designed the Halo?", "2"))
    endpoint.script(Plan=steps, EvaluationResult=verdict("TERMINATE", 0.3), text="Ana", any={"gap": "", "score": 9})
    run = cogloom.load(ROOT / "graphs/deep_research.yaml").run("Report on the Halo.")
    page.goto(saved(run.run_id))
    expect(page.locator(".pending")).to_contain_text("2. Who pays?")
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        page.get_by_label("Remove step 2").click()
        page.get_by_role("button", name="Add a step").click()
        page.get_by_label("Step 4", exact=True).fill("What does it weigh?")
        page.get_by_label("Steps that 4 needs").fill("9")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator(".pending")).to_contain_text('step "4" needs "9"')
        assert "400" in page.faults.pop()
        page.reload()
        page.get_by_label("Steps that 4 needs").fill("1, 3")
        assert_readable(page)
        page.get_by_role("button", name="Approve").click()
        expect(page.locator(".head")).to_contain_text("Answer")
    decision = next(each for event in cogloom.load_run(run.run_id).events for each in getattr(event, "decisions", ()))
    assert [(step["id"], step["needs"]) for step in decision.arguments["plan"]] == [
        ("1", []),
        ("3", ["1"]),
        ("4", ["1", "3"]),
    ]
    suite = Path("suite.yaml")
    suite.write_bytes(b"scenarios:\r\n- Hello\r\n")
    assert cli_json("runs", "scenario", run.run_id, "-o", suite)["turns"]
    assert suite.read_bytes().startswith(b"scenarios:\r\n- Hello\r\n- id:")
    assert suite.read_bytes().count(b"\r\n") == suite.read_bytes().count(b"\n")


SUITE = """\
graph: echo.yaml
scenarios:  # Two for now.
  - {id: a, input: Lima, ground_truth: Lima}
  - id: b
    input: Cusco
    ground_truth: Cusco

# The last word.
evaluators: [contains]
"""


def test_marks_feed_the_labels_and_a_run_joins_a_suite(page, endpoint):
    endpoint.script(text=lambda request: f"In {prompt_of(request)}")
    graph = write("echo.yaml", 'start: say\nnodes: {say: {use: prompt, with: {prompt: "{{ input }}"}, next: end}}')
    evaluation = cli_json("eval", write("suite.yaml", SUITE))
    run = cogloom.load(graph).run("Quito")
    with viewer(evaluation["eval_id"], page=page) as url:
        page.goto(url)
        for case, name in [("Lima", "Right"), ("Lima", "Wrong"), ("Cusco", "Right")]:
            button = page.locator("tr", has_text=case).get_by_role("button", name=name)
            button.click()
            expect(button).to_have_attribute("aria-pressed", "true")
        page.goto(f"{url}#/run/{run.run_id}")
        page.get_by_role("button", name="Add to a suite").click()
        expect(page.get_by_label("Expected output")).to_have_value("In Quito")
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Wrong").click()
        expect(page.locator("[aria-pressed=true]")).to_have_text("Wrong")
        page.get_by_role("button", name="Add to a suite").click()
        expect(page.get_by_label("Expected output")).to_have_value("")
        page.get_by_label("Expected output").fill("Ecuador")
        assert_readable(page)
        page.get_by_role("button", name="Add it").click()
        expect(page.locator(".head")).to_contain_text("Added to suite.yaml")

    again = cli_json("eval", "suite.yaml", "--labels", "labels.jsonl")

    added = f'  - id: "{run.run_id}"\n    input: "Quito"\n    tool_results: []\n    ground_truth: "Ecuador"\n'
    assert Path("suite.yaml").read_text() == SUITE.replace("Cusco\n\n", f"Cusco\n{added}\n")
    assert again["agreement"]["contains"]["confusion"] == {
        "true_pass": 1,
        "false_pass": 1,
        "false_fail": 0,
        "true_fail": 1,
    }


def test_a_label_is_kept_with_its_run_and_so_is_one_that_was_only_in_the_file(page):
    earlier = waiting_for_three("asking")
    run = waiting_for_three("asking")
    write("labels.jsonl", "\n".join(json.dumps({"run_id": id, "label": "pass"}) for id in (earlier.run_id, "pruned")))
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        wrong = page.get_by_role("button", name="Wrong")
        wrong.click()
        expect(wrong).to_have_attribute("aria-pressed", "true")
        assert [listed["run_id"] for listed in cli_json("runs", "list", "--failing")["runs"]] == [run.run_id]

        wrong.click()
        expect(wrong).to_have_attribute("aria-pressed", "false")
        assert cogloom.load_run(run.run_id).scores == {}
    assert cogloom.load_run(earlier.run_id).scores["label"].passed


def test_a_labels_file_in_another_form_is_left_alone(page):
    run = waiting_for_three("asking")
    text = '[{"id": "a", "label": "pass"}]\n'
    write("labels.jsonl", text)
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        page.get_by_role("button", name="Wrong").click()
        expect(page.locator(".marks")).to_contain_text("labels.jsonl:1: the viewer can add labels only")
        page.faults[:] = [fault for fault in page.faults if "400" not in fault]
    assert Path("labels.jsonl").read_text() == text
