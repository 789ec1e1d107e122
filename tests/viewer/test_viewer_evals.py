"""Evals, blame and tunings in the viewer."""

import re
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

import cogloom
from cogloom import Graph, ScriptedModel, bench, evaluate
from support.agents import prompt_of
from support.browsing import assert_readable, saved, viewer
from support.shell import write

ASK = {"use": "prompt", "with": {"prompt": "{{ input }}"}}
ECHO = Graph(start="say", nodes={"say": {**ASK, "next": "end"}})
CASES = [{"id": f"q{n}", "input": f"word{n}.", "ground_truth": f"word{n}.", "user": f"u{n}"} for n in range(8)]


def wrong_about(*numbers):
    def reply(request):
        return (
            "No idea. " * 40 + "THE END"
            if any(f"word{n}." in prompt_of(request) for n in numbers)
            else prompt_of(request)
        )

    return ScriptedModel(text=reply)


def test_regressions_come_first_with_both_outputs_and_lead_to_both_runs(page, memory):
    before = evaluate(ECHO, CASES, ["contains"], model=wrong_about(0))
    evaluation = evaluate(ECHO, CASES, ["contains"], model=wrong_about(5), baseline=before.eval_id, repeats=2)

    page.goto(saved(evaluation.eval_id))

    expect(page.get_by_role("heading", name=f"Against the baseline {before.eval_id}")).to_be_visible()
    expect(page.locator("thead").first).to_contain_text("pass@2pass^2")
    expect(page.locator(".changed tbody tr")).to_contain_text(["regressedq5word5.contains 1.00word5.", "improvedq0"])
    page.locator(".changed").get_by_role("button", name="Show all").first.click()
    expect(page.locator(".changed tbody tr").first).to_contain_text("THE END")
    assert_readable(page)
    page.get_by_role("link", name="Compare").first.click()
    expect(page.locator(".parting")).to_contain_text("say wrote answer differently")

    memory.forget("u5")
    with sqlite3.connect("home/cogloom.db") as database:
        assert "word5" not in "".join(database.iterdump())


def test_an_ablation_whose_cases_crash_does_not_read_as_noise(page):
    @cogloom.node(reads=["input", "note"], writes=["answer"])
    def finish(state):
        return {"answer": state["input"] if state["input"] < "word4" else state["note"].split()[0]}

    nodes = {"fetch": {"use": "set", "with": {"values": {"note": "{{ input }}"}}, "next": "finish"}}
    graph = Graph(
        start="fetch", nodes=nodes | {"finish": {"use": finish, "next": "end"}}, state={"note": {"default": ""}}
    )
    evaluation = evaluate(graph, CASES, ["contains"], without="fetch")

    page.goto(saved(evaluation.eval_id))

    cut = page.locator("section", has_text="Without fetch").first
    verdict = "4 more failed to run; of the rest, noise (too few"
    expect(cut.locator("tbody tr").first).to_contain_text(verdict)
    expect(cut).to_contain_text("4 regressed and 0 improved")
    page.get_by_label("Whose cases").select_option("without fetch")
    expect(page.get_by_role("heading", name="8 cases, of which 4 fell short")).to_be_visible()
    assert verdict in " ".join(str(evaluation).split())
    assert_readable(page)


def test_variants_are_set_against_their_tokens_and_each_has_its_cases(page):
    variants = {"now": {"model": ScriptedModel(text=prompt_of)}, "wordy": {"model": wrong_about(1, 2, 3)}}

    page.goto(saved(evaluate(ECHO, CASES, ["contains"], variants=variants).eval_id))

    expect(page.locator("section", has_text="Variants").locator("tbody tr")).to_contain_text(["now1.00", "wordy0.62"])
    now, wordy = (mark.bounding_box() for mark in page.locator(".scatter .series").all())
    assert wordy["x"] > now["x"]
    assert wordy["y"] > now["y"]
    assert_readable(page)
    page.get_by_label("Whose cases").select_option("wordy")
    page.locator(".cases").get_by_role("link", name="q1").click()
    expect(page.locator(".head")).to_contain_text("No idea.")


def test_blame_is_drawn_on_the_graph_and_leads_to_the_visit_and_its_rescued_fork(page):
    nodes = {
        "find": {**ASK, "next": "say"},
        "say": {"use": "prompt", "with": {"prompt": "{{ answer }}"}, "next": "end"},
    }
    slips = ["word0."]

    def reply(request):
        said = prompt_of(request)
        return "Hm." if said == "word1." or (said in slips and slips.pop()) else said

    evaluation = evaluate(Graph(start="find", nodes=nodes), CASES[:3], ["contains"], model=ScriptedModel(text=reply))
    cogloom.blame(evaluation)

    page.goto(saved(evaluation.eval_id))

    expect(page.locator(".blame h3")).to_have_text("Blame, for 2 failures: 1 in find, 1 with no known cause")
    expect(page.locator(".node.broken")).to_have_attribute("data-node", "find")
    assert_readable(page)
    page.locator("[data-node=find]").click()
    expect(page.locator(".blame tbody tr")).to_have_count(1)
    page.get_by_role("link", name="find, visit 1").click()
    expect(page.locator(".detail .notice")).to_contain_text("The failure began here. Sampling it again rescued")
    assert_readable(page)
    page.get_by_role("link", name="Compare with a rescued fork").click()
    expect(page.locator(".head dd b")).to_have_text(["Hm.", "word0."])


def test_a_tuning_shows_its_gain_and_its_diff(page):
    write(
        "graph.yaml", "start: sort\nnodes:\n  sort: {use: classify, with: {into: answer}, routes: {a: end, b: end}}\n"
    )
    write("cases.csv", "input,ground_truth\n" + "".join(f"{'ab'[n % 2]} {n},{'ab'[n % 2]}\n" for n in range(32)))
    suite = write("suite.yaml", "graph: graph.yaml\nscenarios: cases.csv\nevaluators: [exact]")
    model = ScriptedModel(Route=lambda request: {"route": prompt_of(request)[0] if request["messages"][2:] else "a"})

    page.goto(saved(cogloom.tune(suite.absolute(), Path("tuned.yaml").absolute(), model=model).eval_id))

    expect(page.locator(".lead")).to_contain_text("0.50 → 1.00, or +0.50")
    expect(page.locator(".diff del")).to_contain_text("sort: {use: classify")
    expect(page.locator(".diff ins", has_text="examples:")).to_be_visible()
    assert str(Path.cwd()) not in Path("page.html").read_text("utf-8")
    assert_readable(page)


def test_a_benchmark_that_is_left_open_goes_from_interrupted_to_its_charts(page):
    def stop(*_):
        sys.exit()

    config = bench.ContextConfig(lengths=[1000], tasks_per_position=1)
    may_answer = threading.Event()
    model = ScriptedModel(text=lambda _: may_answer.wait(60) and "?")
    may_answer.set()
    with pytest.raises(SystemExit):
        bench.run(config, model=model, progress=stop, concurrency=1)
    may_answer.clear()
    with viewer(page=page) as url, ThreadPoolExecutor() as pool:
        page.goto(f"{url}#/evals")
        page.get_by_role("link", name="bench context").click()
        expect(page.locator(".head .pill")).to_contain_text("interrupted")
        expect(page.locator(".notice")).to_have_text(re.compile("^It did not end[^-]*$"))
        try:
            resumed = pool.submit(bench.run, config, model=model, resume="last")
            expect(page.locator(".head .pill")).to_contain_text("running")
        finally:
            may_answer.set()
        resumed.result()

        expect(page.locator(".heat").first).to_be_visible()
        expect(page.locator(".head .pill")).to_contain_text("completed")
