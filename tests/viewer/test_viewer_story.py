"""What a run's page tells: the state that each visit saw, the transcript, and where a failure began."""

import json
import re
from pathlib import Path
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from playwright.sync_api import expect

import cogloom
from cogloom import Graph, ScriptedModel
from support import real_apps
from support.agents import events_of, is_on_an_action, prompt_of, standard_agent, verdict
from support.browsing import MARKUP, assert_readable, saved, viewer, watched_page
from support.shell import ROOT

JSON_OR_FLAG = re.compile(r'\{"|\[\{|": |(?<!\S)--[a-z]')


def setting(then, **values):
    return {"use": "set", "with": {"values": values}, "next": then}


def asking(prompt, then):
    return {"use": "prompt", "with": {"prompt": prompt}, "next": then}


def open_visit(page, name, nth=0):
    page.locator(".row", has=page.locator("b", has_text=re.compile(f"^{name}$"))).nth(nth).click()


def given(page, key):
    """The value of a key in the state that the selected visit was given."""
    fields = page.locator(".given > .value > .fields > .field")
    return fields.filter(has=page.locator("> .name", has_text=re.compile(f"^{key}$"))).locator("> .held")


def assert_each_visit_reads_plainly(page):
    shown = page.locator("main").evaluate(
        """main => [...main.querySelectorAll(".row")].flatMap(({ id }) => {
            document.getElementById(id).click();
            const parts = main.querySelectorAll(".head, .row, summary, .card p, .verdict, .problem, .value");
            return [...parts].map((part) => part.innerText);
        })"""
    )
    assert shown
    assert [text for text in shown if JSON_OR_FLAG.search(text)] == []


def test_each_visit_shows_the_state_that_the_engine_gave_it(page):
    @cogloom.node(reads=["confidence"], writes=["confidence"])
    def nudge(state):
        return {"confidence": state["confidence"] + 0.05}

    inner_keys = {"item": {"default": ""}, "tone": {"default": "flat"}, "city": {"default": "nowhere"}}
    inner_keys["size"] = {"default": 3}
    inner = Graph(start="say", nodes={"say": setting("end", answer="{{ item }}")}, state=inner_keys)
    nodes = {
        "a": setting("a2", notes=["from a"], total=1),
        "a2": setting("join", confidence=0.9, notes=["from a2"]),
        "b": setting("join", confidence=0.2, notes=["from b"], total=2),
        "join": {"use": nudge, "next": "all"},
        "all": {"use": inner, "each": {"in": "notes", "into": "rows"}, "with": {"tone": "{{ input }}!"}, "next": "end"},
    }
    keys = {"notes": {"type": "array", "merge": "append"}, "total": {"type": "integer", "default": 10, "merge": "sum"}}
    keys |= {"rows": {"default": []}, "city": {"default": "Lima"}}
    graph = Graph(start=["a", "b"], nodes=nodes, state=keys, output="rows")
    run = graph.run(MARKUP)
    fork = graph.fork(run.run_id, at="join", values={"city": "Quito"})

    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        open_visit(page, "join")
        expect(page.locator("summary", has_text="confidence")).to_have_text("confidence 0.2 → 0.25")
        expect(given(page, "confidence")).to_have_text("0.2")
        expect(given(page, "total")).to_have_text("13")
        expect(given(page, "notes").locator(".held")).to_have_text(["from a", "from a2", "from b"])
        assert_readable(page)
        open_visit(page, "a2")
        expect(given(page, "total")).to_have_text("11")
        open_visit(page, "say", 1)
        expect(given(page, "item")).to_have_text("from a2")
        expect(given(page, "tone")).to_have_text(f"{MARKUP}!")
        expect(given(page, "city")).to_have_text("Lima")
        expect(given(page, "size")).to_have_text("3")
        expect(given(page, "confidence")).to_have_text("0.5")
        assert_each_visit_reads_plainly(page)

        page.goto(f"{url}#/run/{fork.run_id}/1")
        expect(page.locator(".head")).to_contain_text("fork of")
        expect(given(page, "city")).to_have_text("Lima")
        open_visit(page, "say")
        expect(given(page, "city")).to_have_text("Quito")


def test_a_list_and_a_text_that_grow_in_each_visit_are_shown_whole_and_saved_once(page):
    @cogloom.node(reads=["log", "draft"], writes=["log", "draft"], routes=["on", "off"])
    async def note(state):
        count = len(state["log"])
        draft = f"{state['draft']}{'So. ' * 300}Line {count}."
        return {"log": [f"entry {count}."], "draft": draft, "route": "on" if count < 30 else "off"}

    keys = {"log": {"type": "array", "merge": "append"}, "draft": {"default": ""}}
    Graph(start="note", nodes={"note": {"use": note, "routes": {"on": "note", "off": "end"}}}, state=keys).run()

    page.goto(saved())
    given(page, "log").get_by_text("30 items").click()
    given(page, "draft").get_by_role("button", name="Show all").click()

    expect(given(page, "log").locator(".held")).to_have_text([f"entry {count}." for count in range(30)])
    assert re.findall(r"Line (\d+)", given(page, "draft").inner_text()) == list(map(str, range(30)))
    text = Path("page.html").read_text("utf-8")
    assert text.count("entry 0.") <= 3  # As its row, its update and an addition.
    assert text.count("Line 0.") <= 3


def refund_wrongly_at_first():
    """Ben asks for B2. The agent first proposes B9, which the evaluator stops, and an operator approves the second."""
    calls = [ScriptedModel.call("find_orders", email="ben@example.com")]
    calls += [ScriptedModel.call("refund", order_id=order) for order in ("B9", "Z1")]

    def judge(request):
        if not is_on_an_action(request):
            return verdict("TERMINATE") | {"confidence": 0.875}
        if '"Z1"' in prompt_of(request):
            return verdict("CONTINUE") | {"progress_assessment": "That is the order he named."}
        return verdict("REPLAN") | {"progress_assessment": f"He did not ask for B9. {MARKUP}"}

    model = ScriptedModel(text=[*calls, "I could not refund it."], EvaluationResult=judge, Plan={"steps": []})
    graph = cogloom.load(ROOT / "graphs/support.yaml")
    run = graph.run("Refund Z1. I am ben@example.com.", model=model, thread="t", tags={"plan": MARKUP})
    return graph.resume(run.run_id, reject={run.pending[0].id: "There is no such order."}, model=model)


def test_a_stopped_action_comes_first_and_the_transcript_has_each_verdict_with_its_reason(browser):
    run = refund_wrongly_at_first()
    cogloom.give_feedback(run.run_id, 0.125, comment=f"No refund! {MARKUP}")

    with watched_page(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(saved(run.run_id))

        expect(page.locator(".head > .title + .stops p")).to_have_text(
            [
                f"refund(order_id: B9) was stopped by evaluate. He did not ask for B9. {MARKUP} Visit 2",
                "refund(order_id: Z1) was rejected by the operator. There is no such order. Visit 6",
            ]
        )
        expect(page.locator(".row[aria-selected=true]")).to_contain_text("Stopped refund(order_id: B9)")
        expect(page.locator(".scores")).to_have_text(f"✕ feedback {0.125:.2f} No refund! {MARKUP}")
        expect(page.locator(".about .tag")).to_have_text([f"version {run.graph_version}", f"plan: {MARKUP}"])

        page.get_by_role("button", name="Copy prompt").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        copied = page.evaluate("navigator.clipboard.readText()")
        request = next(call.request for call in events_of(run, "model_called") if call.scope == "2")
        for message in request["messages"]:
            assert f"[{message['role']}]\n{message['content'] or ''}" in copied
        page.get_by_text("Request settings").click()
        page.get_by_role("button", name="Copy the whole request").click()
        expect(page.locator("details").get_by_role("button", name="Copied")).to_be_visible()
        assert json.loads(page.evaluate("navigator.clipboard.readText()")) == request

        page.get_by_role("tab", name="Transcript").click()
        expect(page.locator(".call summary")).to_contain_text(["Tool find_orders", "Action refund", "Action refund"])
        expect(page.locator(".call .status")).to_have_text(["stopped by evaluate", "rejected by the operator"])
        expect(page.locator(".call.action dd")).to_contain_text(
            ["replan He did not ask for B9.", "continue That is the order he named.", "operator rejected: There is no"]
        )
        expect(page.locator(".said.by-assistant p")).to_have_text(["I could not refund it."])
        assert_readable(page)
        page.get_by_role("button", name="Its visit").last.click()
        expect(page.locator(".detail h2")).to_contain_text("evaluate visit 5")
        assert_each_visit_reads_plainly(page)

        page.get_by_role("link", name="Conversation").click()
        expect(page.locator(".turn .call.stopped")).to_have_count(2)
        assert page.locator("img").count() == 0


def test_a_held_action_leaves_the_heading_once_it_is_approved_and_the_transcript_follows(page):
    def pay(euros: int) -> str:
        """Pays."""
        return f"Paid {euros}."

    doubt = verdict("ESCALATE") | {"progress_assessment": "That is a lot."}
    replies = [ScriptedModel.call("pay", euros=900), "Done."]
    model = ScriptedModel(text=replies, EvaluationResult=[doubt, verdict("TERMINATE", 0.3)])
    graph = standard_agent({"pay": pay})
    run = graph.run("Pay.", model=model)

    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        expect(page.locator(".stops")).to_contain_text("was held for an operator by evaluate. That is a lot.")
        page.get_by_role("tab", name="Transcript").click()

        graph.resume(run.run_id, edit={run.pending[0].id: {"euros": 90}}, model=model)

        expect(page.locator(".call .status")).to_have_text("made")
        expect(page.locator(".call dd")).to_contain_text(["That is a lot.", "changed from pay(euros: 900)", "Paid 90."])
        expect(page.locator(".stops, .has-stopped")).to_have_count(0)


def test_halves_are_rounded_as_in_the_terminal_and_a_limit_advises_no_flag(page):
    routes = dict.fromkeys(("continue", "replan", "escalate", "terminate"), "after")
    nodes = {"evaluate": {"use": "evaluate", "with": {"always": True}, "routes": routes}}
    nodes["first"] = setting("evaluate", confidence=0.375, findings=[{"text": "So."}])
    nodes["after"] = setting("end", answer="Never.")
    graph = Graph(start="first", nodes=nodes, limits={"visits": 2})
    run = graph.run("Go.", model=ScriptedModel(EvaluationResult=verdict("CONTINUE", 0.25)))

    page.goto(saved(run.run_id))

    expect(page.locator(".verdict .confidence")).to_have_text("Confidence0.62 +0.25")
    expect(page.locator(".curve h3 b")).to_have_text("0.62")
    expect(page.locator(".head dd").last).to_have_text(re.compile(r"Raise limits\.visits\.$"))


def test_compare_goes_into_a_sub_agent_only_if_both_gave_it_the_same_task(page):
    expert = Graph(start="find", nodes={"find": asking("{{ input }}", "end")})
    nodes = {"do": {"use": "respond", "with": {"rounds": 2}, "next": "end"}}
    graph = Graph(start="do", nodes=nodes, tools={"expert": {"use": expert}})
    first, same_task, other_task = (
        graph.run("Go.", model=ScriptedModel(text=[ScriptedModel.call("expert", task=task), city, city]))
        for task, city in [("Peru", "Lima"), ("Peru", "Cusco"), ("Chile", "Santiago")]
    )

    page.goto(saved(first.run_id, same_task.run_id))
    expect(page.locator(".parting")).to_contain_text("do/expert/find wrote answer differently")
    expect(given(page, "input")).to_have_text(["Peru", "Peru"])
    page.goto("about:blank")
    page.goto(saved(first.run_id, other_task.run_id))
    expect(page.locator(".parting")).to_contain_text("They part at visit 1: do wrote")


def slipping_once(word):
    slips = [word]
    return ScriptedModel(text=lambda request: "Hm." if prompt_of(request) in slips and slips.pop() else "Lima")


def test_blame_and_compare_go_to_the_step_inside_a_subgraph_of_a_stored_run(page):
    steps = {"warm": asking("Warm up.", "find"), "find": asking("Capital?", "say")}
    steps["say"] = setting("end", answer="It is {{ answer }}")
    middle = Graph(start="inner", nodes={"inner": {"use": Graph(start="warm", nodes=steps), "next": "end"}})
    nodes = {"greet": asking("Hello.", "outer"), "outer": {"use": middle, "next": "end"}}
    graph = Graph(start="greet", nodes=nodes, models={"default": slipping_once("Capital?")})
    run = graph.run("Peru")
    found = cogloom.blame(run, expect="Lima", app=graph)

    with viewer(found.eval_id, page=page) as url:
        page.goto(url)
        expect(page.locator(".node.broken")).to_have_attribute("data-node", "outer/inner/find")
        page.get_by_role("link", name="outer/inner/find, visit 2/1/2").click()
        expect(page.locator(".detail .notice")).to_contain_text("The failure began here.")

    page.goto(saved(run.run_id))
    expect(page.locator(".detail h2")).to_contain_text("outer/inner/find visit 2/1/2")
    page.get_by_role("link", name="Compare with a rescued fork").click()
    expect(page.locator(".parting")).to_contain_text("visit 2/1/2: outer/inner/find wrote answer differently.")
    expect(page.locator(".node.selected")).to_contain_text(["find", "find"])


@pytest.mark.usefixtures("graphs_choose_their_models")
def test_a_wrapped_apps_run_reads_well_and_its_blame_leads_to_the_call_in_its_sub_agent(page, endpoint):
    app = cogloom.wrap(real_apps.deep_agent(), name="desk", read_only=["track"])
    endpoint.script(any=real_apps.SlipsOnce(2))
    app.invoke({"messages": [("user", "Where is P1?")]})
    run = cogloom.load_run("last")
    page.goto(saved(run.run_id))
    expect(page.locator(".node.selected")).to_have_attribute("data-node", "desk/model")  # Not the middleware after it.
    found = cogloom.blame(run, expect="Ghent", app=app, tries=3)

    page.goto(saved(found.eval_id))

    expect(page.locator(".node.broken")).to_have_attribute("data-node", "tools")
    page.get_by_role("link", name="finder/model, call 3").click()
    expect(page.locator(".card.blamed")).to_contain_text(re.compile("in finder/model.*parcelP9"))
    expect(page.locator(".row").nth(2)).to_contain_text("Calls task(description: Find P1.")
    expect(page.locator(".given")).to_contain_text("A LangGraph app keeps its own state")
    assert_each_visit_reads_plainly(page)
    page.get_by_role("tab", name="Transcript").click()
    expect(page.locator(".call", has_text="track parcel: P9")).to_contain_text("It is in no place that we know.")
    page.get_by_role("link", name="Compare with a rescued run").click()
    expect(page.locator(".tag.version")).to_have_text([f"version {run.graph_version}"] * 2)
    expect(page.locator(".parting")).to_contain_text(
        "1/3: desk/tools wrote messages differently, from a call in finder"
    )


def test_a_wrapped_app_that_waits_says_what_for_and_leads_back_once_it_is_resumed(page):
    def check(state):
        return {"messages": [("assistant", interrupt("Which colour?"))]}

    app = StateGraph(MessagesState).add_node(check).add_edge(START, "check").compile(InMemorySaver())
    app = cogloom.wrap(app, name="paint")
    config = {"configurable": {"thread_id": "t"}}
    app.invoke({"messages": [("user", "Paint it.")]}, config)

    with viewer(cogloom.load_run("last").run_id, page=page) as url:
        page.goto(url)
        expect(page.locator(".head dd").last).to_have_text("The app waits at an interrupt: Which colour?")
        expect(page.locator(".row").last).to_contain_text("Waiting for a person")

        app.invoke(Command(resume="Blue."), config)
        page.goto(f"{url}#/run/{cogloom.load_run('last').run_id}")
        page.get_by_role("link", name="Before the interrupt").click()
        expect(page.locator(".head")).to_contain_text("The app was resumed")
        expect(page.locator(".row").last).to_contain_text("Stopped at an interrupt")


def test_a_wrapped_apps_input_is_in_words_if_it_is_data(page):
    class Order(TypedDict):
        sku: str
        count: int

    app = StateGraph(Order).add_node("pack", lambda _: {"count": 0}).add_edge(START, "pack").compile()
    cogloom.wrap(app).invoke({"sku": "007", "count": 2})

    page.goto(saved(cogloom.load_run("last").run_id))

    expect(page.locator(".head dd").first).to_have_text("sku: 007, count: 2")


def test_a_saved_turn_has_the_twenty_turns_that_lead_to_it_and_no_others(page):
    graph = Graph(start="say", nodes={"say": setting("end", answer="Yes.")})
    runs = [graph.run(f"Words {number}.", thread="t") for number in range(1, 25)]

    page.goto(saved(runs[22].run_id))
    page.get_by_role("link", name="Conversation").click()

    expect(page.locator(".said.by-user p")).to_have_text([f"Words {number}." for number in range(4, 24)])
    expect(page.locator(".turn .title b").first).to_have_text("Turn 4")
    assert set(re.findall(r"Words (\d+)\.", Path("page.html").read_text("utf-8"))) == set(map(str, range(4, 24)))
