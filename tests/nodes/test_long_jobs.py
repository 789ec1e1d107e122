"""Polling, rounds, tools that end the turn or bring a schema, and reading what was cut."""

import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogloom
from cogloom import ScriptedModel
from cogloom.core.record_reading import KeptText, read_kept
from cogloom.core.tool_result import id_of
from support.jobs import approving, calling, offered, plain, results_in, standard

ONE_STEP = {"steps": [{"id": "1", "goal": "Search the shelves.", "needs": []}]}


def polling(request):
    results = results_in(request)
    if results and (results[-1] == "finished" or request.get("tool_choice") == "none"):
        return results[-1]
    return ScriptedModel.call("status")


def job(polls, **declared):
    states = iter(["running"] * (polls - 1) + ["finished"])
    return {"status": {"use": lambda: next(states), "read_only": True} | declared}


def shelf(number: int) -> str:
    return f"Shelf {number} has no atlas."


def searching(request):
    if request.get("tool_choice") == "none" or not offered(request):
        return "I found no atlas."
    return ScriptedModel.call("shelf", number=len(results_in(request)))


SHELF = {"shelf": {"use": shelf, "read_only": True}}


@pytest.mark.parametrize("agent", [plain, standard])
def test_a_job_is_polled_until_it_ends_with_pauses_that_grow(agent):
    run = agent(ScriptedModel(text=polling), job(4)).run("Wait for the job.")

    times = [event.time for event in run.events if event.type == "tool_started"]
    assert run.answer == "finished"
    assert run.unresolved == []
    assert times[1] - times[0] >= 0.25
    assert times[3] - times[2] >= 0.56


def test_a_job_that_never_ends_stops_and_says_why():
    run = plain(ScriptedModel(text=polling), job(100), {"poll_seconds": 0.5}).run("Wait for the job.")

    assert run.usage.tool_calls == 3
    assert "status gave the same result 3 times" in run.unresolved[0]
    assert "poll_seconds is 0.5" in run.unresolved[0]


def test_an_action_is_never_polled():
    run = plain(ScriptedModel(text=polling), job(4, read_only=False)).run("Wait for the job.")

    assert run.usage.tool_calls == 2
    assert "stalled" in run.unresolved[0]


def test_the_model_is_told_of_its_rounds_in_requests_that_only_grow():
    model = ScriptedModel(text=searching)

    plain(model, SHELF, {"rounds": 12}).run("Find the atlas.")

    assert "You have 12 rounds" in model.requests[0]["messages"][0]["content"]
    assert [text.partition("\n\n")[2] for text in results_in(model.requests[-1])] == [
        *[""] * 6,
        *(f"[Rounds of tool calls left: {left}]" for left in (5, 4, 3, 2, 1)),
        "[No rounds of tool calls are left. Say what was done, and what was not.]",
    ]
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


@pytest.mark.parametrize("start", ["plan", "execute"])
def test_the_evaluator_and_the_user_hear_that_the_rounds_ran_out(start):
    model = ScriptedModel(text=searching, Plan=ONE_STEP, EvaluationResult=approving)

    run = standard(model, SHELF, {"rounds": 3}, start).run("Find the atlas.")

    judged = next(request for request in model.requests if "New finding" in str(request))
    assert "rounds ran out" in judged["messages"][-1]["content"]
    assert "rounds ran out" in run.unresolved[0]


def test_forty_commands_take_at_most_65_model_calls_under_the_default_limits():
    made = []

    def shell(command: str) -> str:
        made.append(command)
        return "".join(f"{command}: line {number:03} of what it printed\n" for number in range(200))[:4096]

    commands = [f"{'cat' if number % 2 else 'touch'} file{number}" for number in range(40)]
    model = calling(*[("shell", {"command": command}) for command in commands])
    tools = {"shell": {"use": shell, "read_only": lambda command: command.startswith("cat")}}

    run = standard(model, tools).run("Do the job.")

    assert run.status == "completed"
    assert run.unresolved == []
    assert made == commands
    assert run.usage.model_calls == 62


def test_calls_that_are_proposed_together_share_a_verdict():
    calls = [call for number in range(3) for call in ScriptedModel.call("shelf", number=number).tool_calls]
    together = ScriptedModel.call("shelf").model_copy(update={"tool_calls": calls})

    run = standard(ScriptedModel(text=[together, "Done."], EvaluationResult=approving), {"shelf": shelf}).run("Go.")

    assert [len(verdict.action) for verdict in run.verdicts] == [3, 0]


TRANSFER = {"transfer": {"use": lambda: "A person will be with you.", "ends_turn": True}}


@pytest.mark.parametrize(("agent", "model_calls"), [(plain, 1), (standard, 2)])
def test_a_tool_can_end_the_turn(agent, model_calls):
    run = agent(calling(("transfer", {}), ("shelf", {"number": 1})), TRANSFER | SHELF).run("Get me a person.")

    assert run.answer == "A person will be with you."
    assert run.usage.model_calls == model_calls
    assert run.usage.tool_calls == 1


def test_the_steps_after_the_end_of_the_turn_are_listed_as_not_done():
    steps = [{"id": "1", "goal": "Transfer.", "needs": []}, {"id": "2", "goal": "Search.", "needs": ["1"]}]
    model = ScriptedModel(text=[ScriptedModel.call("transfer")], Plan={"steps": steps}, EvaluationResult=approving)

    run = standard(model, TRANSFER, start="plan").run("Get me a person.")

    assert run.answer == "A person will be with you."
    assert run.unresolved == ["Search. (not done)"]


def test_a_call_that_fails_does_not_end_the_turn():
    def transfer():
        raise cogloom.ToolError("Nobody is in.")

    tools = {"transfer": {"use": transfer, "ends_turn": True}}

    assert plain(calling(("transfer", {}), then="Try tomorrow."), tools).run("Hello.").answer == "Try tomorrow."


BOOKING = {
    "type": "object",
    "properties": {"cabin": {"enum": ["economy", "business"]}, "airline": {"type": "string"}},
    "required": ["cabin", "airline"],
}


def test_a_json_schema_stands_for_the_signature():
    def book(**arguments):
        return arguments

    model = calling(("book", {"cabin": "roof"}), ("book", {"cabin": "economy"}))

    plain(model, {"book": {"use": book, "parameters": BOOKING}}).run("Book.")

    assert model.requests[0]["tools"][0]["function"]["parameters"] == BOOKING
    assert "arguments are wrong" in results_in(model.requests[-1])[0]


def test_an_argument_that_is_fixed_leaves_the_schema():
    def book(cabin, airline):
        return f"{cabin} on {airline}"

    model = calling(("book", {"cabin": "economy", "airline": "Other"}), ("book", {"cabin": "economy"}))

    plain(model, {"book": {"use": book, "parameters": BOOKING, "with": {"airline": "Ours"}}}).run("Book.")

    assert "airline" not in str(model.requests[0]["tools"])
    assert "arguments are wrong" in results_in(model.requests[-1])[0]
    assert results_in(model.requests[-1])[1] == "economy on Ours"


def test_a_schema_that_the_function_cannot_take_is_refused():
    with pytest.raises(cogloom.GraphError, match='takes no "cabin"'):
        plain(ScriptedModel(), {"book": {"use": shelf, "parameters": BOOKING}})


def log() -> str:
    return "all is well\n" * 3000 + "the key is K-4471\n" + "all is well\n" * 3000


LOG = {"log": {"use": log, "read_only": True}}
FIND = ("read_record", {"find": "the key"})


def test_the_middle_of_a_long_result_can_be_read():
    def reading_on(request):
        results = results_in(request)
        if not results or "K-4471" in results[-1]:
            return "Found." if results else ScriptedModel.call("log")
        offset = re.search(r"offset (\d+)", results[-1])[1]
        return ScriptedModel.call("read_record", id=re.search(r"id (\w+)", results[0])[1], offset=int(offset))

    model = ScriptedModel(text=reading_on)

    run = standard(model, LOG).run("What is the key?")

    assert run.answer == "Found."
    assert "read_record" not in offered(model.requests[0])
    assert "read_record" in offered(model.requests[1])


def test_what_compaction_took_from_earlier_turns_can_be_found():
    nodes = {
        "compact": {"use": "compact", "with": {"budget": 400}, "next": "respond"},
        "respond": {"use": "respond", "with": {"rounds": 9}, "next": "end"},
    }
    graph = cogloom.Graph(start="compact", nodes=nodes, tools=LOG)
    graph.run("Get the log.", thread="t", model=calling(("log", {})))
    graph.run("Words. " * 200, thread="t", model=ScriptedModel(text="Yes."))
    model = ScriptedModel(text=[ScriptedModel.call(FIND[0], **FIND[1]), "Found."])

    graph.run("Which was it?", thread="t", model=model)

    assert "K-4471" not in str(model.requests[0])
    assert "read_record" in offered(model.requests[0])
    assert "K-4471" in results_in(model.requests[1])[-1]


@pytest.mark.parametrize("elsewhere", [{"user": "bo"}, {"thread": "other"}, {"world": "w", "user": "bo"}])
def test_the_record_of_another_conversation_or_user_cannot_be_read(elsewhere):
    first = {"user": "ana", "thread": "t", "world": elsewhere.get("world")}
    graph = plain(ScriptedModel(), LOG)
    graph.run("Get the log.", **first, model=calling(("log", {})))
    model = calling(FIND)

    graph.run("Which was it?", **first | elsewhere, model=model)

    assert results_in(model.requests[-1]) == ["Nothing in the record has those exact words."]


def test_a_sub_agent_cannot_read_its_callers_record():
    inner = calling(FIND)

    plain(calling(("log", {}), ("expert", {"task": "Find it."})), LOG | {"expert": plain(inner, SHELF)}).run("Go.")

    assert "K-4471" not in str(inner.requests)


@given(st.text(min_size=1, max_size=2000), st.integers(300, 900))
def test_the_pages_of_a_text_are_the_whole_of_it(text, characters):
    read = ""
    while len(read) < len(text):
        page = read_kept([KeptText("log()", text)], characters, id=id_of(text), offset=len(read))
        assert len(page) <= characters
        read += page.partition("\n[It goes on at offset")[0]
    assert read == text


def test_a_parameter_that_the_schema_leaves_out_cannot_be_passed():
    def book(cabin, skip_checks=False, **others):
        return [skip_checks, others]

    model = calling(("book", {"cabin": "economy", "skip_checks": True}), ("book", {"cabin": "economy"}))

    plain(model, {"book": {"use": book, "parameters": BOOKING, "with": {"airline": "Ours"}}}).run("Book.")

    assert 'takes no "skip_checks"' in results_in(model.requests[-1])[0]
    assert results_in(model.requests[-1])[1] == '[false, {"airline": "Ours"}]'


def test_a_page_is_whole_and_results_keep_their_ids_when_all_are_cut_to_fit():
    def long_log(number: int) -> str:
        return f"Log {number}. " + log()

    calls = [("log", {"number": number}) for number in range(32)]
    model = calling(*calls, ("read_record", {"id": id_of(long_log(0)), "offset": 100}))

    plain(model, {"log": {"use": long_log, "read_only": True}}, {"rounds": 60}).run("Read.")

    first, *_, page = results_in(model.requests[-1])
    assert len(first) < 5000
    assert f"(id {id_of(long_log(0))}, offset" in first
    assert page.startswith(long_log(0)[100:7900])


@pytest.mark.parametrize("approval", [None, "required"])
def test_the_calls_of_a_round_with_an_action_are_made_in_order(approval):
    written = []

    async def write():
        await asyncio.sleep(0.01)
        written.append("a line")

    calls = [*ScriptedModel.call("write").tool_calls, *ScriptedModel.call("read").tool_calls]
    model = ScriptedModel(text=[ScriptedModel.call("write").model_copy(update={"tool_calls": calls}), "Done."])
    tools = {"write": {"use": write, "approval": approval}, "read": {"use": lambda: str(written), "read_only": True}}
    graph = plain(model, tools)

    run = graph.run("Go.")
    if approval:
        graph.resume(run.run_id, approve=[run.pending[0].id])

    assert results_in(model.requests[-1])[1] == "['a line']"
