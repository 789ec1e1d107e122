"""An agent's life, and what plugins give it."""

import asyncio
import subprocess
import sys
import threading
import time

import pytest

import cogloom
from cogloom import Agent, Context, Graph, GraphError, InputError, Plugin, ScriptedModel
from support.agents import events_of, prompt_of
from support.chats import reflection
from support.shell import ROOT, cli, cli_json, write


def scripted(**replies):
    return ScriptedModel(**{"text": "Hello.", "Reflection": reflection()} | replies)


def ada(graph=None, model=None, name="Ada", **parts):
    character = {"name": name, "bio": "Counts.", "plugins": [Plugin("test", **parts)] if parts else []}
    return Agent(character, graph, model=model or scripted())


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def failures(agent):
    return [(entry["source"], entry["text"]) for entry in agent.log() if entry["is_error"]]


def test_the_statuses_follow_their_legal_moves_and_only_an_active_agent_works():
    agent, seen = ada(), []
    agent.on("agent:status_changed", lambda payload: seen.append(payload["status"]))
    with pytest.raises(InputError, match=r"is inactive. Start it"):
        agent.handle("Hi")
    with pytest.raises(InputError, match="can only become starting"):
        agent.maintain()
    with agent:
        first = agent.health()
        agent.maintain()
        with pytest.raises(InputError, match="in maintenance"):
            agent.handle("Hi")
        assert agent.start().handle("Hi").answer == "Hello."
        with pytest.raises(InputError, match="already running elsewhere"):
            ada().start()
    moves = ["starting", "active", "maintenance", "active", "stopping", "inactive"]
    assert ([entry["text"] for entry in agent.log()], sorted(seen)) == (moves, sorted(moves))
    with agent:
        second = agent.health()
    assert (first["healthy"], first["created"] == second["created"], first["run_id"] != second["run_id"]) == (True,) * 3


def test_an_agent_that_cannot_start_is_in_error_and_can_be_started_again():
    write("notes.txt", "\0\1\2" * 50)
    agent = Agent({"name": "Ada", "bio": "", "knowledge": ["notes.txt"]})
    with pytest.raises(InputError, match=r"notes\.txt"):
        agent.start()
    assert agent.status == "error"
    assert agent.health()["healthy"] is False
    write("notes.txt", "Mended.")
    with agent:
        assert agent.status == "active"


def test_disabling_holds_across_processes_and_for_plain_runs():
    file = write("ada.yaml", "name: Ada\nbio: Counts.")
    with Agent(file, model=scripted()) as agent:
        cli_json("agents", "disable", "Ada")
        for work in (agent.handle, cogloom.load(file).run):
            with pytest.raises(InputError, match="is disabled"):
                work("Hi", model=scripted())
        (listed,) = cli_json("agents", "list")["agents"]
        assert listed["status"] == "active"
        assert listed["enabled"] is False
        agent.enabled = True
        assert agent.handle("Hi").status == "completed"
    assert "disabled" in cli("agents", "log", "Ada").stdout


def test_a_message_is_stored_and_announced_and_the_next_one_follows_it():
    model, heard = scripted(), []
    with ada(model=model, events={"message_processed": heard.append, "ai:*": heard.append}) as agent:
        run = agent.handle("First.", user="bo")
        assert {payload["event"] for payload in heard} == {"ai:model_response", "message_processed"}
        agent.handle("Second.", user="bo")
    (processed, _) = (payload for payload in heard if payload["event"] == "message_processed")
    assert (processed["run_id"], processed["agent"], processed["action_count"]) == (run.run_id, "Ada", 0)
    assert model.requests[1]["messages"][1]["content"] == "First."
    assert [said.speaker for said in agent.memory.list(kind="message", user="bo")] == ["bo", "Ada"] * 2


def test_a_live_update_changes_the_next_message_and_is_stored():
    write(
        "clock.py",
        "import cogloom\nplugin = cogloom.Plugin('clock', services={'clock': object}, providers=[lambda: 'Tick.'])",
    )
    model = scripted()
    with Agent({"name": "Ada", "bio": "Counts."}, model=model, metadata={"version": "1"}) as agent:
        agent.update(adjectives=["friendly"], plugins=["clock.py:plugin"], metadata={"team": "b"})
        for wrong in ({"topics": 7}, {"topicz": []}, {"name": "Eve"}, {"plugins": ["gone.py:x"]}):
            with pytest.raises(InputError):
                agent.update(**wrong)
        agent.handle("Hi")
        assert "friendly" in model.requests[0]["messages"][0]["content"]
        assert "Tick." in prompt_of(model.requests[0])
        assert [service["name"] for service in agent.health()["services"]] == ["clock"]
        agent.update(plugins=[])
        assert agent.health()["services"] == []
    again = Agent.load("Ada")
    assert (again.character.adjectives, again.health()["metadata"]) == (["friendly"], {"version": "1", "team": "b"})


def test_providers_are_composed_side_by_side_by_name_and_one_that_fails_is_left_out():
    meeting = asyncio.Barrier(2)

    async def weather():
        await meeting.wait()
        return "Rain."

    async def broken():
        await meeting.wait()
        raise OSError("no signal")

    def add(a: int) -> int:
        """Adds one."""

    names = ["CHARACTER", "RECENT_MESSAGES", "TIME", "CAPABILITIES", "SERVICES", "ANXIETY", "weather", "broken"]
    nodes = {
        "recall": {"use": "recall", "with": {"providers": names}, "next": "say"},
        "say": {"use": "respond", "next": "end"},
    }
    plugin = Plugin("p", providers=[weather, broken], tools={"add": add}, services={"radio": object})
    model = scripted(text="Words. " * 50)
    with ada(Graph(start="recall", nodes=nodes, plugins=[plugin]), model) as agent:
        agent.handle("One")
        agent.handle("Two")
    wanted = [
        "Your name is Ada",
        "user: One",
        time.strftime("%Y-"),
        "add: Adds one.",
        "radio is working",
        "Be brief.",
        "Rain.",
    ]
    assert [words for words in wanted if words not in prompt_of(model.requests[1])] == []
    assert failures(agent) == [("provider broken", "OSError: no signal")] * 2


def test_an_action_is_offered_only_when_it_validates_and_knows_its_context():
    actions = []

    def refund(order: int, ctx: Context) -> str:
        """Refunds an order."""
        actions.append(ctx.action)
        inner = Graph(
            start="a", nodes={"a": {"use": "call", "with": {"tool": "book"}, "next": "end"}}, tools={"book": book}
        )
        return inner.run().status

    def book(ctx: Context) -> None:
        actions.append(ctx.action)

    tools = {
        "refund": {"use": refund, "validate": lambda state, ctx: ctx.user == "boss"},
        "odd": {"use": book, "validate": lambda: 1 / 0},
    }
    model, done = (
        scripted(text=[ScriptedModel.call("refund", order=7), "No.", ScriptedModel.call("refund", order=7), "Done."]),
        [],
    )
    with ada(model=model, tools=tools | {"book": book}, events={"agent:action_completed": done.append}) as agent:
        refused, allowed = agent.handle("Refund 7", user="guest"), agent.handle("Refund 7", user="boss")
    offered = [[tool["function"]["name"] for tool in model.requests[at]["tools"]] for at in (0, 2)]
    assert (offered, events_of(refused, "tool_started")) == ([["book"], ["refund", "book"]], [])
    outer, inner = actions
    assert (outer.name, outer.run_id, outer.parent, inner.parent) == ("refund", allowed.run_id, None, outer.id)
    assert outer.started <= inner.started
    assert [(payload["action"], payload["success"]) for payload in done] == [("refund", True)]


def test_services_start_in_order_stop_in_reverse_and_fail_alone():
    log = []

    def service(name, fails=None, is_well=True):
        class Service:
            async def start(self, agent):
                log.append(f"start {name}")
                assert fails != "start", "no power"

            def stop(self):
                log.append(f"stop {name}")
                assert fails != "stop", "stuck"

            def health(self):
                return is_well

        return Service

    with ada(
        services={"a": service("a", is_well=False), "b": service("b", "start"), "c": service("c", "stop")}
    ) as agent:
        health = agent.health()
        assert agent.handle("Hi").status == "completed"
        with pytest.raises(cogloom.ToolError, match="did not start"):
            agent.service("b")
    assert log == ["start a", "start b", "start c", "stop c", "stop a"]
    assert [each["healthy"] for each in health["services"]] == [False, False, True]
    assert health["healthy"] is False
    assert ([source for source, _ in failures(agent)], agent.status) == (["service b", "service c"], "inactive")


def test_a_failing_or_endless_handler_harms_no_other():
    heard = []
    with ada(events={"shop:sold": [lambda: 1 / 0, heard.append], "message_processed": lambda: sys.exit(1)}) as agent:
        agent.on("echo", lambda payload, agent: agent.emit("echo"))
        agent.emit(["shop:sold", "shop:other", "echo"], lamp="Halo")
        assert agent.handle("Hi").status == "completed"
    assert heard == [{"event": "shop:sold", "agent": "Ada", "lamp": "Halo"}]
    assert sorted(source for source, _ in failures(agent)) == [
        f"handler of {n}" for n in ("echo", "message_processed", "shop:sold")
    ]


def test_the_cache_expires_persists_and_is_each_agents_own():
    cache = ada().cache
    cache.set("kept", {"n": 1})
    cache.set("brief", 2, seconds=0.05)
    cache.set("gone", 3)
    cache.delete("gone")
    until(lambda: cache.get("brief") is None)
    assert [ada().cache.get("kept"), ada(name="Bo").cache.get("kept"), cache.get("gone", "no")] == [
        {"n": 1},
        None,
        "no",
    ]


def test_tasks_run_once_or_again_and_again_and_can_be_changed():
    workers = {"double": lambda task: task.data * 2, "fail": lambda: 1 / 0}
    with ada(workers=workers, tasks=[{"worker": "fail", "every": 0.05}]) as agent:
        tasks = agent.tasks
        once, later = tasks.add("double", 4), tasks.add("double", 5, after=3600)
        until(lambda: tasks.get(once.id).status == "done" and tasks.get("fail").runs >= 3)
        assert (tasks.get(once.id).result, tasks.get(once.id).runs, tasks.get(later.id).runs) == (8, 1, 0)
        tasks.delete("fail")
        tasks.update(later.id, data=6, after=0)
        until(lambda: tasks.get(later.id).result == 12)
        with pytest.raises(InputError, match='Did you mean "double"'):
            tasks.add("doubel")
    assert (len(tasks.list()), failures(agent)[0][0]) == (2, "task fail")


KILLED = """
import os, sys, time, cogloom
agent = cogloom.Agent({"name": "Ada", "bio": "Counts."}).start()
agent.tasks.register("mail", lambda: os._exit(9))
agent.tasks.add("mail", {"to": "bo"}, id="m", idempotent=sys.argv[1] == "idempotent")
time.sleep(60)
"""


def test_an_idempotent_task_that_was_cut_off_runs_again():
    assert subprocess.run([sys.executable, "-c", KILLED, "idempotent"]).returncode == 9
    assert cli_json("agents", "list")["agents"][0]["status"] == "error"
    with ada(workers={"mail": lambda task: task.data}) as agent:
        until(lambda: agent.tasks.get("m").result == {"to": "bo"})


def test_any_other_task_that_was_cut_off_runs_again_only_when_it_is_told_to():
    assert subprocess.run([sys.executable, "-c", KILLED, "plain"]).returncode == 9
    sent = []
    with ada(workers={"mail": lambda task: sent.append(task.data)}) as agent:
        until(lambda: agent.tasks.get("m").status == "failed")
        assert "may have taken effect" in agent.tasks.get("m").error
        assert sent == []

        agent.tasks.update("m", after=0)
        until(lambda: sent == [{"to": "bo"}])


def test_what_a_plugin_keeps_during_a_users_run_is_forgotten_with_them(memory):
    def note(state, ctx):
        ctx.agent.cache.set("last", state["input"])
        ctx.agent.tasks.add("remind", state["input"], after=3600)

    with ada(providers=[note], workers={"remind": print}) as agent:
        agent.handle("My secret.", user="bo")
        assert (agent.cache.get("last"), len(agent.tasks.list())) == ("My secret.", 1)
        memory.forget("bo")
        assert (agent.cache.get("last"), agent.tasks.list()) == (None, ())


def test_stopping_waits_for_the_message_in_hand():
    arrived, runs = threading.Event(), []

    def slow(state, ctx):
        arrived.set()
        until(lambda: ctx.agent.status == "stopping")
        return ctx.agent.service("s") and "Still here."

    agent = ada(providers=[slow], services={"s": object}).start()
    handling = threading.Thread(target=lambda: runs.append(agent.handle("Hi")))
    handling.start()
    arrived.wait(60)
    agent.stop()
    handling.join()
    assert events_of(runs[0], "recalled")[0].lines[0]["text"] == "Still here."


def test_a_plugin_is_found_by_its_entry_point(monkeypatch, tmp_path):
    write(
        "site/greeter.py",
        "from cogloom import *\np = Plugin('g', assessors=[Assessor(name='n', description='', handler=lambda: 7)])",
    )
    write("site/greeter-1.dist-info/METADATA", "Name: greeter\nVersion: 1")
    write("site/greeter-1.dist-info/entry_points.txt", "[cogloom.plugins]\ngreeter = greeter:p")
    monkeypatch.syspath_prepend(tmp_path / "site")
    with Agent({"name": "Ada", "bio": "", "plugins": ["greeter"]}, model=scripted()) as agent:
        agent.handle("Hi")
    assert agent.memory.assessments("n")[0].result == 7
    with pytest.raises(GraphError, match="unknown-plugin"):
        Graph(start="a", nodes={"a": {"use": "respond", "next": "end"}}, plugins=["greter"])


def test_a_graph_routes_among_live_agents_whose_memories_are_apart():
    model = scripted(Route=lambda request: {"route": prompt_of(request)[0]}, Reflection=reflection("Bo owns a yacht."))
    with ada(name="Ada") as first, ada(name="Eve") as second:
        nodes = {"A": {"use": first, "next": "end"}, "E": {"use": second, "next": "end"}}
        router = Graph(start="r", nodes={"r": {"use": "classify", "routes": {"A": "A", "E": "E"}}, **nodes})
        router.run("Ahoy, I own a yacht.", model=model, user="bo")
        second.update(adjectives=["nosy"])
        seen = {}
        for name in "AE":
            asking = scripted(Route={"route": name})
            router.run("What boat do I own?", model=asking, user="bo")
            seen[name] = str(asking.requests[1])
    assert ["yacht" in seen["A"], "yacht" in seen["E"], "nosy" in seen["E"]] == [True, False, True]
    assert "is inactive" in router.run("Anyone?", model=model).reason


def test_the_front_desk_routes_and_its_plugin_serves_provides_and_recurs():
    desk = cogloom.load(ROOT / "graphs/front_desk.yaml")
    asked = {
        "sales": ("Price of the Halo?", "129 euros"),
        "support": ("Can I return it?", "30 days"),
        "technical": ("My Aurora flickers", "trailing-edge"),
    }
    for route, (question, known) in asked.items():
        model = scripted(Route={"route": route})
        assert desk.run(question, model=model, thread="t").path == ["route", route]
        assert known in prompt_of(model.requests[1])
    with Agent(ROOT / "stores/characters/sales.yaml") as sales:
        until(lambda: sales.tasks.get("recount").result == {"low": ["Halo", "Ember"]})
        assert sales.tasks.get("recount").status == "pending"
        sales.enabled = False
    assert desk.run("Price?", model=scripted(Route={"route": "sales"})).path == ["route", "sales", "support"]


def test_a_key_is_rotated_and_the_other_secrets_stay_and_a_name_is_no_secret():
    settings = {"API_KEY": "old-key-123456", "secrets": {"HANDLE": "AdaLovelace"}}
    agent = Agent({"name": "AdaLovelace", "bio": "b", "settings": settings, "secrets": {"X": "x-123456789"}})
    agent.update(settings=settings | {"API_KEY": "new-key-123456"})
    agent.update(secrets={"X": "y-123456789"})
    assert [agent.name, *map(agent.setting, ("API_KEY", "X"))] == ["AdaLovelace", "new-key-123456", "y-123456789"]


def test_a_service_that_cancels_its_own_task_does_not_break_the_stop():
    class Ticker:
        async def start(self):
            self.ticking = asyncio.create_task(asyncio.sleep(60))

        async def stop(self):
            self.ticking.cancel()
            await self.ticking

    with ada(services={"ticker": Ticker}) as agent:
        pass
    assert agent.status == "inactive"


def test_declared_tasks_follow_the_plugin():
    with ada(
        workers={"w": list},
        tasks=[{"worker": "w", "after": 9000, "every": 9000}, {"worker": "w", "id": "old", "after": 9000}],
    ):
        pass
    with ada(workers={"w": lambda: 1}, tasks=[{"worker": "w", "every": 60}]) as agent:
        until(lambda: agent.tasks.get("w").runs)
        assert [task.id for task in agent.tasks.list()] == ["w"]


def test_an_approved_call_that_an_updated_agent_does_not_repeat_is_named():
    model = scripted(text=[ScriptedModel.call("refund"), "Never mind."])
    with ada(model=model, tools={"refund": {"use": lambda: "done", "approval": "required"}}) as agent:
        waiting = agent.handle("Refund it.")
        agent.update(adjectives=["kind"])
        run = agent.graph.resume(waiting.run_id, approve=[waiting.pending[0].id])
    assert "refund was never made" in run.unresolved[0]
