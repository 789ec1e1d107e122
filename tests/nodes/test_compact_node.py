"""The `compact` node, and requests that do not fit their model."""

import json

import pytest

from cogloom import Graph, ModelError, ScriptedModel, node
from support.agents import agent, events_of, one_node, plan, prompt_of, step_of, verdict
from support.chats import stored_bytes
from support.endpoint import error, tool_calls
from support.transcripts import chatter, is_paired, said, text_in


def in_a_row(*names, tools=None, **settings):
    nodes = {
        name: {"use": name, "with": settings.get(name), "next": after}
        for name, after in zip(names, [*names[1:], "end"], strict=True)
    }
    return Graph(start=names[0], nodes=nodes, tools=tools)


def lines(turns):
    return [message["content"] for message in chatter(turns)[::2]]


def size(request):
    return len(json.dumps(request["messages"] + request.get("tools", []))) / 4


@pytest.mark.parametrize("order", [("compact", "recall"), ("recall", "compact")])
def test_a_long_chat_stays_in_budget_and_what_was_evicted_is_recalled(order):
    graph, model = (
        in_a_row(*order, "respond", compact={"budget": 500, "summary": False}),
        ScriptedModel(text="I see. " * 9),
    )
    facts = ["the spare key is under the blue flowerpot", "my parcel number is PX-55102"]
    runs = [graph.run(text, model=model, thread="t") for text in [*lines(3), *facts, *lines(40)]]
    assert all(size(request) <= 500 for request in model.requests)
    assert 2 < sum(bool(events_of(run, "compacted")) for run in runs) < 25
    for question, fact in (("Where did I hide the key?", facts[0]), ("What is my parcel number?", "PX-55102")):
        graph.run(question, model=model, thread="t")
        assert fact in text_in(model.requests[-1]["messages"])


def test_the_record_shows_what_was_kept_moved_and_saved_and_memory_has_the_originals(memory):
    codes = [f"Crate {n} has the seal S{n}X{n * 37}." for n in range(150)]
    given = {"input": "Thanks.", "messages": [said("user", text) for text in codes]}
    for nodes, reach in ((("compact", "recall"), "by_recall"), (("compact",), "lost")):
        run = in_a_row(*nodes, compact={"budget": 700, "summary": False}).run(given)
        (made,) = events_of(run, "compacted")
        assert made.trigger == "tokens"
        assert made.kept + made.moved == 151
        assert made.compacted_tokens < 700 < made.original_tokens
        assert made.in_context
        assert bool(made.by_recall) == (reach == "by_recall")
        assert bool(made.lost) == (reach == "lost")
    assert memory.search("seal of crate 7")[0].text == codes[7]


def test_every_n_turns_compacts_whatever_the_size():
    graph = in_a_row("compact", "respond", compact={"every_visits": 5, "strategy": "naive-summary"})
    model = ScriptedModel(text=lambda request: "A summary." if "Summarise" in prompt_of(request) else "Yes.")
    runs = [graph.run(text, model=model, thread="t") for text in lines(11)]
    assert [n for n, run in enumerate(runs, 1) if events_of(run, "compacted")] == [5, 10]
    assert "A summary." in model.requests[-1]["messages"][1]["content"]
    assert len(model.requests[-1]["messages"]) < 12


@pytest.mark.parametrize("reply", [ModelError("on fire"), "far too long " * 900], ids=["fails", "overruns"])
def test_the_budget_holds_when_a_plain_strategy_does_not(reply):
    run = in_a_row("compact", compact={"strategy": "naive-summary", "budget": 400}).run(
        {"messages": [said("user", "It is order ZX-4471."), *chatter(30)]}, model=ScriptedModel(text=reply)
    )
    (made,) = events_of(run, "compacted")
    assert run.status == "completed"
    assert made.compacted_tokens <= 400
    assert "`checked` did the rest" in made.error


def test_a_resumed_run_has_the_thread_as_it_was_though_later_runs_compacted_it():
    @node(writes=["answer"])
    def ask(state, ctx):
        return {"answer": f"{ctx.ask('Sure?')} {len(state['messages'])}"}

    graph = in_a_row("compact", "respond", compact={"budget": 300, "summary": False})
    graph.run({"messages": chatter(2), "input": "Go on."}, model=ScriptedModel(text="Yes."), thread="t")
    waiting = (asking := one_node(ask)).run("Wait.", thread="t")
    for text in lines(12):
        graph.run(text, model=ScriptedModel(text="Yes."), thread="t")
    assert asking.resume(waiting.run_id, answer="Sure").answer == "Sure 7"


def test_forgetting_a_user_removes_the_compactions_that_quote_them(memory):
    graph, model = in_a_row("compact", "respond", compact={"budget": 300, "summary": False}), ScriptedModel(text="Yes.")
    for user, text in [("ana", "My badge is QUOKKA-77."), *(("bo", text) for text in lines(15))]:
        graph.run(text, model=model, user=user, world="w", thread="t")
    assert "QUOKKA-77" in text_in(model.requests[-1]["messages"])
    memory.forget("ana")
    assert b"QUOKKA" not in stored_bytes()
    assert graph.run("Still here?", model=model, user="bo", world="w", thread="t").status == "completed"


def test_a_long_tasks_findings_are_compacted_and_the_run_keeps_the_originals(memory):
    def search(query: str) -> list[dict]:
        """Searches."""
        return [
            {
                "source": f"{query}.txt",
                "text": f"{query} has the code K{query[-1]}Z99. " + "It is a long report. " * 150,
            }
        ]

    routes = {"continue": "compact", "replan": "plan", "escalate": "respond", "terminate": "respond"}
    nodes = {
        "plan": {"use": "plan", "next": "execute"},
        "execute": {"use": "execute", "with": {"parallel": 1, "lookup": "search"}, "next": "evaluate"},
        "evaluate": {"use": "evaluate", "routes": routes},
        "compact": {"use": "compact", "with": {"budget": 600}, "next": "execute"},
        "respond": {"use": "respond", "next": "end"},
    }
    model = ScriptedModel(
        Plan=plan(*(f"Site {n}" for n in range(6))),
        EvaluationResult=verdict("CONTINUE", 0.1),
        text=lambda request: f"K{prompt_of(request)[-1]}Z99",
    )
    run = Graph(start="plan", nodes=nodes, tools={"search": search}).run("List the sites' codes", model=model)
    assert (run.status, {made.compacted_tokens <= 600 for made in events_of(run, "compacted")}) == ("completed", {True})
    assert all(f"K{n}Z99" in prompt_of(model.requests[-1]) for n in range(6))
    assert all("[... cut" not in finding.evidence[0].text for finding in run.findings)
    assert "It is a long report." in memory.search("K0Z99", speaker="Site 0.txt")[0].text


@pytest.mark.parametrize("complaint", ["This model's maximum context length is 1500 tokens.", "prompt is too long"])
def test_a_servers_overflow_error_compacts_and_retries(endpoint, complaint):
    endpoint.script(text=lambda request: error(400, complaint) if size(request) > 1200 else "Fits.")
    given = {"input": "Which order?", "messages": [said("user", "It is order ZX-4471."), *chatter(120)]}
    run = one_node("prompt", {"prompt": "{{ input }}", "history": 500}).run(given)
    assert (run.answer, run.usage.model_calls, events_of(run, "compacted")[0].trigger) == ("Fits.", 1, "overflow")
    assert "ZX-4471" in text_in(endpoint.requests[-1]["messages"])


def test_with_one_result_five_times_the_window_every_request_fits(endpoint, monkeypatch):
    def dump() -> str:
        return "nothing to report here\n" * 900 + "ticket TK-88231\n" + "nothing to report here\n" * 900

    def work(request):
        is_first = step_of(request) and request["messages"][-1]["role"] != "tool"
        return tool_calls(("c", "dump", "{}")) if is_first else "TK-88231"

    monkeypatch.delenv("COGLOOM_MODEL")
    endpoint.script(Plan=plan("Find the ticket"), EvaluationResult=verdict("TERMINATE", 0.3), text=work)
    models = {"default": {"model": "openai:small", "context_window": 2000}}
    tools = {"dump": {"use": dump, "description": "Dumps the log. " * 20, "read_only": True}}
    run = agent(tools, models=models, execute={"max_result_characters": 10**6}).run("Which ticket?")
    assert (run.status, run.answer) == ("completed", "TK-88231")
    assert all(
        size(r) + r["max_tokens"] <= 2000 and r["max_tokens"] >= 500 and is_paired(r["messages"])
        for r in endpoint.requests
    )
    assert "TK-88231" in endpoint.requests[2]["messages"][-1]["content"]


def test_a_value_that_is_later_squeezed_out_of_the_notes_is_reported():
    graph, model = in_a_row("compact", "respond", compact={"budget": 400, "summary": False}), ScriptedModel(text="Yes.")
    runs = [graph.run(f"the parcel is PX-{n}0{n}", model=model, thread="t") for n in range(10, 70)]
    lost = {value for run in runs for made in events_of(run, "compacted") for value in made.lost}
    gone = {f"PX-{n}0{n}" for n in range(10, 70) if f"PX-{n}0{n}" not in text_in(model.requests[-1]["messages"])}
    assert gone
    assert gone <= lost
