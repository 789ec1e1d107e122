"""Questions and approvals: a run stops for the right person, and nothing is implied or done twice."""

import asyncio
import contextlib
import time
import uuid
from pathlib import Path

import pytest
from pydantic import FilePath

from cogloom import Context, Graph, InputError, ScriptedModel, ToolError, load_run, node
from support.agents import agent, allowing_actions, echo, one_node, plan, prompt_of, step_of, verdict
from support.endpoint import tool_calls


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    def pay(to: str, amount: int = 10) -> str:
        paid.append((to, amount))
        return f"paid {to} {amount}"

    async def note(text: str) -> str:
        await asyncio.sleep(0.05)
        paid.append(text)
        return "noted"

    return {"pay": {"use": pay, "approval": "required"}, "note": note}


def payer(tools, **arguments):
    return one_node("call", {"tool": "pay", "arguments": arguments or {"to": "ana"}}, tools=tools, output="result")


def stuck_agent(*verdicts, **keys):
    plans = [plan("find the code"), plan("open the door"), plan("knock")]
    model = ScriptedModel(Plan=plans, text=echo, EvaluationResult=list(verdicts))
    return agent(asks=True, models={"default": model}, **keys), model


def test_escalation_asks_with_what_is_known_and_an_answer_is_evidence_and_grants_a_replan():
    conflicted = verdict("REPLAN", contradictions=["1234 or 4321"], consistent=False)
    graph, model = stuck_agent(conflicted, verdict("REPLAN"), verdict("TERMINATE", 0.3), limits={"replans": 0})

    waiting = graph.run("Get in.")
    run = graph.resume(waiting.run_id, answer="It is 4321.")

    (pending,) = waiting.pending
    assert (waiting.status, pending.kind) == ("waiting", "question")
    assert all(words in pending.question for words in ("Known: find the code", "Which is right? 1234 or 4321"))
    assert "It is 4321." in prompt_of(model.requests[3])
    assert [(each.recommendation, each.contradictions) for each in run.verdicts[1:]] == [
        ("REPLAN", []),
        ("TERMINATE", []),
    ]
    assert (run.status, run.path.count("escalate"), run.sources, run.pending) == (
        "completed",
        1,
        ["a person's answer"],
        [],
    )


@pytest.mark.parametrize("unattended", [True, False])
def test_giving_up_goes_on_to_an_answer_marked_as_uncertain(unattended):
    graph, _ = stuck_agent(verdict("ESCALATE"))

    run = graph.run("Get in.", unattended=unattended)
    run = run if unattended else graph.resume(run.run_id, give_up=True)

    assert (run.status, run.answer, run.path[-2:]) == ("escalated", "Done.", ["escalate", "respond"])
    assert "needs a person" in run.unresolved[0]


def test_a_users_node_can_ask_and_waiting_costs_no_seconds(monkeypatch):
    ask = node(writes=["answer"])(lambda state, ctx: {"answer": ctx.ask("Name?") + ctx.ask("Town?")})
    graph = one_node(ask)
    now = time.time
    with monkeypatch.context() as an_hour_ago:
        an_hour_ago.setattr(time, "time", lambda: now() - 3600)
        run = graph.run()

    second = graph.resume(run.run_id, answer="Ana")
    done = graph.resume(run.run_id, answer="Lyon")

    assert second.pending[0].question == "Town?"
    assert done.answer == "AnaLyon"
    assert done.events[-1].time - done.events[0].time >= 3600
    assert done.usage.seconds < 3600


def test_an_unattended_run_that_needs_an_approval_stays_waiting(tools, paid):
    graph = payer(tools)

    run = graph.run(unattended=True)

    assert (run.status, run.pending[0].kind, run.pending[0].arguments) == ("waiting", "approval", {"to": "ana"})
    assert graph.resume(run.run_id).events == run.events
    assert paid == []
    assert (graph.resume(run.run_id, approve=[run.pending[0].id]).output, paid) == ("paid ana 10", [("ana", 10)])


def test_three_approvals_each_reach_their_own_call_and_the_tool_beside_them_runs_once(endpoint, tools, paid):
    tools["note"] = {"use": tools["note"], "read_only": False}
    calls = [("same", "pay", {"to": name}) for name in ("ana", "bo", "cy")]
    endpoint.script(
        text=[tool_calls(*calls, ("n", "note", {"text": "beside"})), "paid"],
        EvaluationResult=allowing_actions(verdict("TERMINATE", 0.3)),
    )
    graph = agent(tools, plan={"strategy": "direct"})

    waiting = graph.run("Pay them.")
    ana, bo, cy = (pending.id for pending in waiting.pending)
    partly = graph.resume(waiting.run_id, approve=[ana])
    run = graph.resume(waiting.run_id, reject={bo: "not bo"}, edit={cy: {"amount": 3}})

    assert [pending.id for pending in partly.pending] == [bo, cy]
    assert paid == ["beside", ("ana", 10), ("cy", 3)]
    told = [message["content"] for message in endpoint.requests[2]["messages"][3:]]
    assert [told[0], "rejected" in told[1], "not bo" in told[1], "changed the arguments" in told[2]] == [
        "paid ana 10",
        True,
        True,
        True,
    ]
    assert (run.status, run.usage.model_calls, len(endpoint.requests)) == ("completed", 5, 5)


def test_steps_and_items_go_on_beside_one_that_waits(tools, paid):
    each = {"in": "sources", "into": "result", "parallel": 1}
    child = Graph(
        start="a",
        tools=tools,
        state={"item": {}},
        inputs=["item"],
        output="result",
        nodes={
            "a": {"use": "call", "with": {"tool": "note", "arguments": {"text": "{{ item }}"}}, "next": "b"},
            "b": {"use": "call", "with": {"tool": "pay", "arguments": {"to": "{{ item }}"}}, "next": "end"},
        },
    )
    graph = Graph(start="all", nodes={"all": {"use": child, "each": each, "next": "end"}}, output="result")

    waiting = graph.run({"sources": ["ana", "bo"]})
    run = graph.resume(waiting.run_id, edit={waiting.pending[0].id: {"amount": 1}}, reject=[waiting.pending[1].id])

    assert paid == ["ana", "bo", ("ana", 1)]
    assert run.output[0] == "paid ana 1"
    assert "rejected" in run.output[1]["error"]


async def gathered(ctx):
    await asyncio.gather(ctx.call("note", text="beside"), ctx.call("pay", to="ana"))


async def swallowed(ctx):
    await asyncio.gather(ctx.call("note", text="beside"), ctx.call("pay", to="ana"), return_exceptions=True)


async def grouped(ctx):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.call("note", text="beside"))
        group.create_task(ctx.call("pay", to="ana"))


@pytest.mark.parametrize("both", [gathered, swallowed, grouped])
def test_however_a_node_gathers_its_calls_each_runs_once(tools, paid, both):
    @node
    async def work(state, ctx):
        with contextlib.suppress(Exception):
            await both(ctx)

    graph = one_node(work, tools=tools)

    waiting = graph.run()
    run = graph.resume(waiting.run_id, approve=[waiting.pending[0].id])

    assert (run.status, paid) == ("completed", ["beside", ("ana", 10)])


def test_an_approval_never_reaches_a_call_with_other_arguments(tools, paid):
    graph = one_node(node(lambda state, ctx: ctx.call("pay", to=uuid.uuid4().hex) and None), tools=tools)

    first = graph.run()
    second = graph.resume(first.run_id, approve=[first.pending[0].id])

    assert "other arguments" in second.pending[0].question
    assert paid == []


def test_a_node_whose_own_effects_change_its_work_gets_each_decision_on_the_right_item():
    for name in "abcd":
        Path(f"{name}.old").touch()

    def remove(path: FilePath) -> None:
        path.unlink()

    @node
    def sweep(state, ctx):
        for path in sorted(Path().glob("*.old")):
            if ctx.ask(f"Delete {path}?") == "yes":
                ctx.call("remove", path=str(path))

    graph = one_node(sweep, tools={"remove": {"use": remove, "approval": "required"}})

    run = graph.run()
    while run.pending:
        (pending,) = run.pending
        said = {"approve": [pending.id]} if pending.tool else {"answer": "no" if "b.old" in pending.question else "yes"}
        run = graph.resume(run.run_id, **said)

    assert (run.status, [path.name for path in Path().glob("*.old")]) == ("completed", ["b.old"])


def test_an_edit_leaves_a_secret_argument_as_it_was(tools, paid):
    graph = one_node(node(lambda state, ctx: ctx.call("pay", to=ctx.tool_context["token"]) and None), tools=tools)
    context = {"token": "tok-12345678"}
    run = graph.run(tool_context=context)

    graph.resume(run.run_id, edit={run.pending[0].id: {"amount": 2}}, tool_context=context)

    assert (run.pending[0].arguments, paid) == ({"to": "[secret]"}, [("tok-12345678", 2)])


def test_what_a_resume_is_given_holds_for_the_rest_of_the_run():
    ask = node(writes=["answer"])(
        lambda state, ctx: {"answer": f"{ctx.ask('1?')} {ctx.ask('2?')} {ctx.tool_context['site']}"}
    )
    graph = one_node(ask)
    run = graph.run(tool_context={"site": "live"})

    graph.resume(run.run_id, answer="a", tool_context={"site": "staging"})

    assert graph.resume(run.run_id, unattended=True).answer == "a None staging"


@pytest.mark.parametrize(
    ("when", "amount", "status"),
    [
        (lambda amount: amount > 100, 5, "completed"),
        (lambda amount: amount > 100, "500", "waiting"),
        (lambda arguments, ctx: arguments["to"] != ctx.user, 5, "waiting"),
        (lambda missing: False, 5, "waiting"),
    ],
)
def test_a_condition_sees_the_real_arguments_and_a_broken_one_asks(tools, when, amount, status):
    tools["pay"]["approval"] = {"when": when}

    assert payer(tools, to="ana", amount=amount).run().status == status


def test_only_the_right_person_decides(tools, paid):
    strict = payer(tools)
    lenient = payer({"pay": tools["pay"] | {"approval": {"by": "user"}}})
    first, second = strict.run(user="ana"), lenient.run(user="ana")

    with pytest.raises(InputError, match="operator"):
        strict.resume(first.run_id, approve=[first.pending[0].id], user="ana")
    with pytest.raises(InputError, match="does not belong"):
        lenient.resume(second.run_id, approve=[second.pending[0].id], user="bo")
    assert paid == []
    assert lenient.resume(second.run_id, approve=[second.pending[0].id], user="ana").status == "completed"


@pytest.mark.parametrize(
    ("said", "words"),
    [
        (lambda id: {"answer": "yes"}, "approves nothing"),
        (lambda id: {"answer": {id: "yes"}}, "--approve"),
        (lambda id: {"give_up": True}, "not waiting for an answer"),
        (lambda id: {"approve": [id[:-1]]}, "Did you mean"),
        (lambda id: {"approve": [id], "reject": [id]}, "decided twice"),
        (lambda id: {"edit": {id: {"amount": "lots"}}}, "does not fit the tool"),
        (lambda id: {"edit": {id: [1]}}, "object"),
        (lambda id: {"approve": [id], "limits": {"vists": 5}}, '"visits"'),
    ],
)
def test_a_wrong_decision_is_refused_and_changes_nothing(tools, paid, said, words):
    graph = payer(tools)
    run = graph.run()

    with pytest.raises(InputError, match=words):
        graph.resume(run.run_id, **said(run.pending[0].id))

    assert (paid, load_run(run.run_id).events) == ([], run.events)


def test_an_empty_answer_an_unknown_run_and_a_finished_run_are_plain_errors():
    graph, _ = stuck_agent(verdict("ESCALATE"))
    run_id = graph.run("Get in.").run_id

    for name, said, words in ((run_id, {"answer": " "}, "empty"), ("nope", {}, "no run")):
        with pytest.raises(InputError, match=words):
            graph.resume(name, **said)
    graph.resume(run_id, give_up=True)
    with pytest.raises(InputError, match="has ended"):
        graph.resume(run_id, answer="Late.")


def test_a_new_message_knows_of_a_pending_call_and_neither_loses_nor_doubles_it(tools, paid):
    def eager(request):
        last = request["messages"][-1]
        return (
            last["content"] if last["role"] == "tool" or not step_of(request) else ScriptedModel.call("pay", to="ana")
        )

    model = ScriptedModel(text=eager, EvaluationResult=verdict("ESCALATE"))
    graph = agent(tools, models={"default": model}, plan={"strategy": "direct"})

    first = graph.run("Pay Ana.", thread="t")
    second = graph.run("Did you pay Ana?", thread="t")
    graph.resume(first.run_id, approve=[first.pending[0].id])

    assert second.pending == []
    assert "already waits" in second.findings[0].text
    assert f"waits for a person ({first.pending[0].id})" in second.answer
    assert paid == [("ana", 10)]


def test_the_tool_context_is_kept_but_its_secrets_must_be_given_again():
    def whoami(ctx: Context) -> str:
        return f"{ctx.tool_context['tenant']} {len(ctx.tool_context['token'])}"

    graph = one_node("call", {"tool": "it"}, tools={"it": {"use": whoami, "approval": "required"}}, output="result")
    run = graph.run(tool_context={"tenant": "acme", "token": "abc"})

    with pytest.raises(InputError, match="had token"):
        graph.resume(run.run_id, approve=[run.pending[0].id])
    assert graph.resume(run.run_id, approve=[run.pending[0].id], tool_context={"token": "abcd"}).output == "acme 4"


def test_a_rejection_is_a_tool_error_that_a_node_can_handle(tools):
    @node(writes=["answer"])
    def polite(state, ctx):
        try:
            return {"answer": ctx.call("pay", to="ana")}
        except ToolError:
            return {"answer": "Not paid."}

    graph = one_node(polite, tools=tools)
    run = graph.run()

    assert graph.resume(run.run_id, reject=[run.pending[0].id]).answer == "Not paid."


@pytest.mark.parametrize("written", [str, lambda name: [name], lambda name: {name}])
def test_giving_up_on_one_question_leaves_the_other(written):
    @node
    async def ask(state, ctx):
        await ctx.ask("Which one?")

    graph = Graph(start=["a", "b"], nodes={name: {"use": ask, "next": "end"} for name in "ab"})
    waiting = graph.run("Go")
    first, second = (pending.id for pending in waiting.pending)

    with pytest.raises(InputError, match="nothing pending"):
        graph.resume(waiting.run_id, give_up=written("nonsense"))

    assert [pending.id for pending in graph.resume(waiting.run_id, give_up=written(first)).pending] == [second]
    assert graph.resume(waiting.run_id, give_up=True).status == "completed"
