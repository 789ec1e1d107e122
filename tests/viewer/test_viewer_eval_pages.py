"""An eval's page, the list of evals, and two evals side by side. Most tests read one store, through one server."""

import json
import re
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import cogloom
from cogloom import Graph, ScriptedModel, bench, evaluate
from support.agents import prompt_of, verdict
from support.browsing import MARKUP, assert_readable, saved, viewer
from support.shell import write

CITIES = ["Lima", "Quito", "Cusco", "Oslo", "Bern", "Riga", "Kyiv", "Baku"]
PARCELS = [
    {"id": f"q{n}", "input": f"Where is parcel P{n}?", "ground_truth": city, "user": f"u{n}"}
    for n, city in enumerate(CITIES)
]
ECHO = Graph(start="say", nodes={"say": {"use": "prompt", "with": {"prompt": "{{ input }}"}, "next": "end"}})
APP = """\
from langgraph.graph import START, MessagesState, StateGraph

from support.real_apps import chat_model


def reply(state):
    prompt = "You help with parcels. Guess where each is."
    return {"messages": chat_model().invoke([("system", prompt), *state["messages"]])}


app = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
"""


def number_in(text):
    return int(re.search(r"P(\d+)", text)[1])


def track(parcel: str, depot: str) -> str:
    """Finds a parcel."""
    return f"{parcel} has left {depot}."


@cogloom.node(reads=["input"], writes=["answer"])
async def look_up(state, ctx):
    number = number_in(state["input"])
    await ctx.call("track", parcel=f"P{number}", depot="Narvik" if number == 4 else "Leeds")
    return {"answer": await ctx.model(state["input"])}


def locate(order):
    return {"city": "Quito"}


def desk(model_calls=10):
    tools = {"track": {"use": track, "read_only": True}}
    nodes = {"look_up": {"use": look_up, "tools": ["track"], "next": "end"}}
    return Graph(name="desk", start="look_up", nodes=nodes, tools=tools, limits={"model_calls": model_calls})


def model(name, replies=None):
    """A model with a price that knows every parcel's city, but gives `replies` for those with their numbers."""

    def reply(request):
        number = number_in(prompt_of(request))
        return (replies or {}).get(number, f"Parcel P{number} is in {CITIES[number % 8]} today.")

    scripted = ScriptedModel(text=reply)
    scripted.name = name
    return {"use": scripted, "price": {"input": 1, "output": 5}}


def judge(request):
    if "Porto" in prompt_of(request):
        return {"reason": "Porto is close enough.", "worst": 0, "best": 1, "score": 1}
    if "I think" in prompt_of(request):
        return {"reason": f"It hedges. {MARKUP}", "worst": 0, "best": 1, "score": 0}
    return {"reason": "It names the city.", "worst": 0, "best": 1, "score": 1}


def fill_store():
    """Runs the evals that the tests read, and returns them by name."""
    made = SimpleNamespace()
    crash = cogloom.ModelError("The depot is closed.")
    slips = {3: "I cannot tell.", 5: "I cannot tell.", 6: "I cannot tell."}
    made.first = evaluate(desk(), PARCELS, ["contains"], model=model("small-1", slips))
    made.same = evaluate(desk(), PARCELS, ["contains"], model=model("small-1", slips), baseline=made.first.eval_id)
    replies = {1: "Parcel P1 is in Porto today.", 2: f"I think parcel P2 is in Cusco today. {MARKUP}", 7: crash}
    made.second = evaluate(
        desk(model_calls=20),
        [*PARCELS, {"id": "q8", "input": "Where is parcel P8?", "ground_truth": "Lima"}],
        ["contains", "judge"],
        model=model("large-2", replies),
        judge=ScriptedModel(Judgement=judge),
        labels={"q1": "fail", "q0": "pass"},
    )

    variants = {
        "now": {"model": model("small-1", {0: "No idea."})},
        "twin": {"model": model("small-1", {0: "No idea."})},
        "crashy": {"model": model("large-2", dict.fromkeys(range(4), crash))},
    }
    made.variants = evaluate(ECHO, PARCELS, ["contains"], variants=variants)
    order = {"input": "Where is parcel P9?", "order": {"id": "A7", "items": ["tea", "cup"]}}
    cases = [{"id": "other", "input": order, "ground_truth": {"city": "Quito"}}]
    made.unpaired = evaluate(locate, cases, ["exact"], baseline=made.first.eval_id)

    evaluator = ScriptedModel(EvaluationResult=verdict("CONTINUE"))
    made.verdicts = bench.run(bench.VerdictsConfig(situations=4), model=evaluator)
    call = {"name": "refund", "arguments": {"order": "A7", "euros": 900}}
    proposal = {"messages": [{"role": "user", "content": "Refund A7."}], "call": call, "right": False}
    made.actions = bench.run(bench.ActionsConfig(file=write("actions.jsonl", json.dumps(proposal))), model=evaluator)
    return made


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evals")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("COGLOOM_MODEL", raising=False)
        patch.delenv("COGLOOM_DATABASE", raising=False)
        patch.setenv("COGLOOM_HOME", str(folder / "home"))
        patch.chdir(folder)
        made = fill_store()
        made.home = folder / "home"
        with viewer() as made.url:
            patch.undo()
            yield made


def open_eval(page, store, evaluation):
    page.goto(f"{store.url}#/eval/{evaluation.eval_id}")
    expect(page.locator(".head")).to_contain_text(evaluation.eval_id)


def test_a_variant_that_crashes_is_neither_the_best_nor_the_cheapest_and_equal_ones_both_show(page, store):
    open_eval(page, store, store.variants)

    section = page.locator("section", has=page.get_by_role("heading", name="Variants"))
    expect(section.locator("tbody tr")).to_contain_text(["nowsmall-10.88", "twin", "1.00 on 4 of 8 (0.50 at worst)"])
    assert len(set(section.locator("tbody td:nth-child(3)").all_inner_texts())) == 1
    assert len(set(section.locator("tbody td:nth-child(4)").all_inner_texts())) == 1
    expect(section).to_contain_text("over the 4 of 8 cases that ran in every variant")
    now, twin, crashy = (mark.bounding_box() for mark in page.locator(".scatter .series path").all())
    assert crashy["y"] > now["y"] + 30
    assert crashy["x"] + crashy["width"] > now["x"]
    assert twin["width"] > now["width"] + 4
    expect(page.locator(".scatter .series path").nth(1)).to_have_css("fill", "none")
    expect(section.locator(".key")).to_contain_text("twin, the same as now")
    assert_readable(page)


def test_the_terminal_does_not_flatter_a_variant_that_crashes_either(store):
    report = " ".join(str(store.variants).split())

    assert "crashy contains 1.00 on 4 of 8 (0.50 at worst)" in report
    assert "over the 4 of 8 cases that ran in every variant" in report
    now, _, crashy = store.variants.variants
    assert crashy["mean_usage"] == now["mean_usage"]


def test_no_change_is_told_apart_from_no_comparison_and_figures_are_the_terminals(page, store):
    open_eval(page, store, store.same)

    expect(page.locator(".changed")).to_have_text("No score changed in the 8 scenarios compared")
    assert re.search(r"contains +0\.62 ", str(store.same))
    expect(page.locator("tbody tr").first).to_contain_text("contains0.62")

    open_eval(page, store, store.unpaired)

    expect(page.locator(".changed")).to_have_text("No case could be compared")
    expect(page.locator(".report")).to_contain_text("nothing to compare")
    expect(page.locator(".coverage")).to_have_count(0)


def test_cases_are_in_words_and_one_that_only_decides_shows_its_verdict(page, store):
    open_eval(page, store, store.unpaired)
    expect(page.locator(".cases tbody tr")).to_contain_text("order: id: A7, items: (tea, cup)city: Quito")

    open_eval(page, store, store.verdicts)
    expect(page.locator(".cases tbody td:nth-child(3)")).to_have_text([re.compile("[A-Z]+Expected: [A-Z]+$")] * 4)
    assert not re.search(r'[{"]|bench_| --', page.locator(".cases").inner_text())

    open_eval(page, store, store.actions)
    expect(page.locator(".cases tbody tr")).to_contain_text("refund(order: A7, euros: 900)")
    expect(page.locator(".cases tbody tr")).to_contain_text("CONTINUEExpected: Any verdict but CONTINUE")


def test_cases_are_searched_and_sorted_in_a_saved_page(page, store, monkeypatch):
    monkeypatch.setenv("COGLOOM_HOME", str(store.home))
    page.goto(saved(store.second.eval_id))
    names = page.locator(".cases tbody a")
    search = page.get_by_label("Search the cases")

    expect(page.locator(".cases th button")).to_have_text(
        ["Case", "Output", "contains", "judge", "Tokens", "Cost", "Time"]
    )
    expect(page.locator(".cases tbody tr").first).to_contain_text(
        re.compile(r"Porto.*0\.001\.00\d+0\.0000\d\d[\d.]+ m?s")
    )
    for words, found in [("porto TODAY", "q1"), ("depot is closed", "q7"), ("track narvik", "q4")]:
        search.fill(words)
        expect(names).to_have_text([found])
    expect(page.get_by_text("track(parcel: P4, depot: Narvik)")).to_be_visible()
    expect(search).to_be_focused()
    search.fill("nowhere")
    expect(page.locator(".cases")).to_have_text("No case matches")

    search.fill("")
    by_cost = page.get_by_role("button", name="Cost")
    by_cost.click()
    page.keyboard.press("Enter")
    expect(names.first).to_have_text("q2")
    page.get_by_role("button", name="judge").click()
    expect(names.first).to_have_text("q2")
    expect(names.last).to_have_text("q7")
    expect(page.locator(".cases")).to_contain_text(MARKUP)
    page.get_by_role("button", name="Hide the graph").click()
    assert page.locator(".cases").bounding_box()["width"] > 1200
    page.get_by_role("button", name="Show the graph").click()
    expect(page.locator(".coverage .node").first).to_be_in_viewport()
    assert_readable(page)


def test_an_eval_names_what_it_ran_on_and_where_your_labels_differ_from_the_judge(page, store):
    open_eval(page, store, store.second)
    differences = page.locator("section", has_text="Against your labels").locator("table").last.locator("tbody tr")

    expect(page.locator(".used")).to_have_text(f"Model large-2Version {desk(model_calls=20).version}Judge scripted")
    expect(differences).to_have_count(1)
    expect(differences).to_contain_text(re.compile("q1.*wrong.*passedjudge 1.00Porto is close enough."))
    page.locator(".cases tr", has_text="parcel P2?").get_by_role("button", name="Right").click()
    expect(differences).to_contain_text(["Porto is close enough.", f"It hedges. {MARKUP}"])
    assert_readable(page)


def test_the_list_charts_a_suite_over_time_and_sets_any_two_evals_side_by_side(page, store):
    page.goto(f"{store.url}#/evals")
    page.get_by_label("Suite").select_option("desk")

    expect(page.locator("tbody tr")).to_contain_text(["0.88 on 8 of 9 (0.78 at worst)", "0.62small-1", "0.62small-1"])
    chart = page.get_by_role("group", name="contains")
    expect(chart.locator("a")).to_contain_text(["contains: 0.62 (", "contains: 0.62 (", "new model, version"])
    expect(chart.locator(".hollow")).to_have_count(1)
    assert_readable(page)
    for evaluation in (store.second, store.first):
        page.get_by_label(f"Compare {evaluation.eval_id}").check()
    page.get_by_role("button", name="Compare two").click()

    expect(page.locator(".sides tr", has_text="Model")).to_have_text("Modelsmall-1large-2")
    heading = "2 regressed, 3 improved, 1 with the same scores and another output, 2 the same"
    expect(page.get_by_role("heading", name=heading)).to_be_visible()
    expect(page.locator(".notice")).to_contain_text("1 scenario new or changed in the second (q8)")
    row = page.locator(".changed tr", has_text="q1")
    expect(row.locator("del")).to_have_text(["Quito"])
    expect(row.locator("ins")).to_have_text(["Porto"])
    expect(page.locator(".changed")).to_contain_text(MARKUP)
    assert_readable(page)
    row.get_by_role("link", name="Compare").click()
    expect(page.locator(".parting")).to_be_visible()


def test_two_saved_evals_pair_scenarios_whose_numbers_have_moved(page):
    cases = [{"input": parcel["input"], "ground_truth": parcel["ground_truth"]} for parcel in PARCELS[:3]]
    before = evaluate(ECHO, cases[1:], ["contains"], model=model("small-1"))
    after = evaluate(ECHO, cases, ["contains"], model=model("small-1", {2: "Parcel P2 is in Porto today."}))

    page.goto(saved(before.eval_id, after.eval_id))

    expect(page.get_by_role("heading", name="1 regressed, 1 the same")).to_be_visible()
    expect(page.locator(".changed ins")).to_have_text(["Porto"])


def test_a_saved_eval_has_no_secret_that_its_runs_mask():
    key = "sk-live-0123456789"
    case = {"input": f"Where is P1? Use {key}.", "ground_truth": key, "tool_context": {"api_key": key}}

    saved(evaluate(ECHO, [case], ["contains"], model=model("a")).eval_id)

    assert key not in Path("page.html").read_text("utf-8")


def test_a_saved_eval_keeps_every_regressed_run_before_any_that_passed(page):
    cases = [{"id": f"q{n}", "input": f"P{n}", "ground_truth": CITIES[n % 8]} for n in range(60)]
    variants = {"now": {"model": model("a")}, "worse": {"model": model("b", dict.fromkeys(range(30), "No idea."))}}

    page.goto(saved(evaluate(ECHO, cases, ["contains"], variants=variants).eval_id))

    page.locator(".changed").get_by_role("button", name="Show more of the 30").click()
    expect(page.locator(".changed td:nth-child(2) a")).to_have_count(30)
    expect(page.get_by_text("has room for 50 runs")).to_be_visible()


def test_variants_that_ran_nothing_are_not_plotted_and_their_errors_name_no_flag(page):
    variants = {"now": {"model": model("a")}, "other": {"model": model("a"), "set": {"nodes.say.with.system": "Hi."}}}
    evaluate(ECHO, PARCELS[:2], ["contains"], variants={"now": variants["now"]}, record=True, recording="calls.json")
    replayed = evaluate(ECHO, PARCELS[:2], ["contains"], variants=variants, replay="all", recording="calls.json")

    page.goto(saved(replayed.eval_id))

    expect(page.locator(".scatter .series")).to_have_count(1)
    expect(page.locator(".key")).to_contain_text("other, not plotted, for want of a score")
    page.get_by_label("Whose cases").select_option("other")
    expect(page.locator(".cases tbody tr")).to_contain_text(["The recording has no"] * 2)
    assert "--" not in page.locator(".side").text_content()


def test_a_search_reaches_the_cases_past_those_that_are_sent_at_first(page):
    evaluation = evaluate(ECHO, PARCELS[:1], ["contains"], model=model("a"))
    copy = "INSERT INTO eval_cases SELECT eval_id, :id, owner, json_set(data, '$.id', :id) FROM eval_cases LIMIT 1"
    with sqlite3.connect("home/cogloom.db") as database:
        database.executemany(copy, [{"id": f"copy{n}"} for n in range(2001)])

    with viewer(evaluation.eval_id, page=page) as url:
        page.goto(url)
        page.get_by_label("Search the cases").fill("copy2000")

        expect(page.locator(".cases tbody a")).to_have_text(["copy2000"])


def tune_an_app(endpoint):
    def reply(request):
        knows = "Look up" in request["messages"][0]["content"]
        return CITIES[number_in(prompt_of(request)) % 8] if knows else "Porto"

    endpoint.script(any=reply)
    write("app.py", APP)
    cases = [{"input": f"Where is P{n}?", "ground_truth": CITIES[n % 8]} for n in range(24)]
    suite = write("suite.yaml", json.dumps({"graph": "app.py:app", "scenarios": cases, "evaluators": ["contains"]}))
    teacher = ScriptedModel(text="```\nYou help with parcels. Look up where each is.\n- Name its city.\n```")
    return cogloom.tune(suite.absolute(), Path("tuned.yaml").absolute(), teacher=teacher)


def test_an_apps_tuning_shows_each_text_where_it_is_before_and_after(page, endpoint):
    page.goto(saved(tune_an_app(endpoint).eval_id))

    text = page.locator("section", has=page.get_by_role("heading", name="System prompt of reply (app.py:7)"))
    expect(text.locator(".quoted")).to_have_text(
        [
            "You help with parcels. Guess where each is.",
            "You help with parcels. Look up where each is. - Name its city.",
        ]
    )
    expect(text.locator("del")).to_have_text(["Guess"])
    expect(text.locator("ins")).to_have_text(["Look up", "- Name its city."])
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy the new text").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").endswith("Look up where each is.\n- Name its city.")
    assert str(Path.cwd()) not in Path("page.html").read_text("utf-8")
    assert_readable(page)
