"""Users' own nodes and state, the general nodes, `each`, subgraphs and `on_error`."""

import asyncio

import pytest
from pydantic import BaseModel

import cogloom
from cogloom import Context, Graph, InputError, ScriptedModel, State, Update, node
from support.agents import one_node, prompt_of
from support.shell import write

COUNT = {"count": {"type": "integer", "default": 0}}


@node(reads=["count"], writes=["count"], routes=["again", "done"])
async def tick(state: State, ctx: Context, until: int = 3) -> Update:
    count = state["count"] + 1
    return {"count": count, "route": "again" if count < until else "done"}


def counter(state=COUNT, **settings):
    nodes = {"tick": {"use": tick, "with": settings, "routes": {"again": "tick", "done": "end"}}}
    return Graph(start="tick", nodes=nodes, state=state, output="count")


class Row(BaseModel):
    name: str
    size: int = 0


def test_a_users_node_loops_by_its_routes_and_takes_settings():
    run = counter(until=4).run()

    assert (run.path, run.output, run.answer, run.confidence) == (["tick"] * 4, 4, None, None)


def test_state_starts_afresh_unless_its_scope_is_the_thread():
    kept = counter({"count": COUNT["count"] | {"scope": "thread"}})

    assert [counter().run(thread="t").output for _ in range(2)] == [3, 3]
    assert [kept.run(thread="t").output for _ in range(2)] == [3, 4]
    assert [kept.run(thread="other").output, kept.run(thread="t", user="other").output] == [3, 3]


def test_a_thread_carries_its_conversation():
    model = ScriptedModel(text=["Hello, Ana.", "Ana."])
    graph = one_node("prompt", {"prompt": "{{ input }}", "history": 100})

    graph.run("I am Ana.", thread="t", model=model)
    graph.run("Who am I?", thread="t", model=model)

    assert [message["content"] for message in model.requests[1]["messages"]] == [
        "I am Ana.",
        "Hello, Ana.",
        "Who am I?",
    ]


def test_a_write_to_messages_appends():
    @node(writes=["messages"])
    def say(state):
        return {"messages": [{"role": "assistant", "content": "Hello."}]}

    assert [message["content"] for message in one_node(say, output="messages").run("Hi").output] == ["Hi", "Hello."]


def test_a_plain_function_can_call_models_and_tools():
    @node(writes=["answer"])
    def ask(state, ctx):
        row = ctx.model("Name one.", schema=Row)
        return {"answer": ctx.call("upper", text=row.name)}

    run = one_node(ask, tools={"upper": lambda text: text.upper()}).run(model=ScriptedModel(Row={"name": "ab"}))

    assert (run.answer, run.usage.model_calls, run.usage.tool_calls) == ("AB", 1, 1)


def test_changing_what_was_read_changes_nothing():
    @node(reads=["sources"])
    def meddle(state):
        state["sources"].append("x")

    graph = one_node(meddle)

    assert [graph.run().sources, graph.run().sources] == [[], []]


@pytest.mark.parametrize(
    ("update", "words"),
    [
        ({"count": "many"}, "'many' is not of type 'integer'"),
        ({"count": object()}, '"count" does not fit'),
        ({"cuont": 1}, 'Did you mean "count"'),
        ({"route": "x"}, 'the route "x"'),
        ("text", "Return a dict"),
    ],
)
def test_a_wrong_write_fails_the_run_and_names_the_node(update, words):
    run = one_node(node(writes=["count"])(lambda state: update), state=COUNT, output="count").run()

    assert (run.status, run.output) == ("failed", 0)
    assert '"only"' in run.reason
    assert words in run.reason


def test_inputs_are_validated_before_the_run_starts():
    graph = one_node(node(lambda state: None), state={"row": {"schema": Row}}, inputs=["row"], output="row")

    assert graph.run({"row": Row(name="a")}).output == {"name": "a", "size": 0}
    for given, words in (({}, 'needs the input "row"'), ({"row": {"size": 1}}, "name"), ({"rwo": 1}, "no state key")):
        with pytest.raises(InputError, match=words):
            graph.run(given)


def test_on_error_routes_a_failure_and_says_what_it_was():
    nodes = {
        "risky": {"use": node(lambda state: 1 / 0), "next": "end", "on_error": "sorry"},
        "sorry": {"use": "prompt", "with": {"prompt": "{{ error.message }}"}, "next": "end"},
    }

    run = Graph(start="risky", nodes=nodes).run(model=ScriptedModel(text=prompt_of))

    assert (run.status, run.path) == ("completed", ["risky", "sorry"])
    assert "ZeroDivisionError" in run.answer


def test_classify_takes_only_a_declared_route():
    model = ScriptedModel(Route=[{"route": "refunds"}, {"route": "billing"}], text="Paid.")
    sort = {
        "use": "classify",
        "with": {"descriptions": {"billing": "about money"}},
        "routes": {"billing": "pay", "other": "end"},
    }

    run = Graph(start="sort", nodes={"sort": sort, "pay": {"use": "respond", "next": "end"}}).run("Bill?", model=model)

    assert run.path == ["sort", "pay"]
    assert "billing: about money" in model.requests[0]["messages"][0]["content"]


def test_call_passes_values_from_the_state_with_their_types():
    def total(numbers: list[int], label: str) -> str:
        return f"{label} {sum(numbers)}"

    settings = {
        "tool": "total",
        "arguments": {"numbers": "{{ order.items }}", "label": '{{ order.id }} {"a": {"b": 1}}'},
    }
    graph = one_node("call", settings, tools={"total": total}, state={"order": {}}, inputs=["order"], output="result")

    assert graph.run({"order": {"id": 7, "items": [1, 2]}}).output == '7 {"a": {"b": 1}} 3'


def mapper(use, settings=None, **each):
    each = {"in": "names", "as": "name", "into": "rows", **each}
    state = {"names": {"type": "array"}, "rows": {"schema": list[Row]}}
    nodes = {"map": {"use": use, "with": settings, "each": each, "next": "end"}}
    return Graph(start="map", nodes=nodes, state=state, inputs=["names"], output="rows")


def test_each_keeps_order_bounds_its_width_and_has_an_entry_for_each_failure():
    running, widths = set(), []

    @node(reads=["name"], writes=["row"])
    async def measure(state):
        running.add(state["name"])
        widths.append(len(running))
        await asyncio.sleep(0.03 / len(state["name"]))
        running.remove(state["name"])
        return {"row": Row(name=state["name"], size=6 // (len(state["name"]) - 2))}

    run = mapper(measure, parallel=2).run({"names": ["a", "bb", "ccc", "dddd"]})

    assert [row.get("size") for row in run.output] == [-6, None, 6, 3]
    assert run.output[1] == {"error": "ZeroDivisionError: integer division or modulo by zero", "item": "bb"}
    assert max(widths) == 2


def test_an_item_whose_result_does_not_fit_costs_only_that_item():
    echo = node(reads=["name"], writes=["row"])(lambda state: {"row": {"name": state["name"]}})

    rows = mapper(echo).run({"names": ["a", None]}).output

    assert rows[0] == {"name": "a", "size": 0}
    assert rows[1]["item"] is None
    assert "does not fit" in rows[1]["error"]


def test_each_refuses_a_list_past_its_maximum_before_any_call():
    graph = mapper("prompt", {"prompt": "{{ name }}", "schema": Row}, max=2)
    model = ScriptedModel(Row=lambda request: {"name": prompt_of(request)})

    assert [row["name"] for row in graph.run({"names": ["a", "b"]}, model=model).output] == ["a", "b"]
    assert graph.run({"names": []}, model=model).output == []
    assert "each.max is 2" in graph.run({"names": ["a", "b", "c"]}, model=model).reason
    assert len(model.requests) == 2


def test_a_subgraph_file_runs_for_each_item_with_paths_relative_to_itself():
    write("parts/code.py", "def size(text: str) -> int:\n    return len(text)\n")
    write(
        "parts/child.yaml",
        """
        tools: {size: "code.py:size"}
        state: {doc: {type: string}, unit: {type: string}, size: {type: integer}}
        inputs: [doc, unit]
        output: size
        start: measure
        nodes:
          measure: {use: call, with: {tool: size, arguments: {text: "{{ doc }}{{ unit }}"}, into: size}, next: end}
        """,
    )
    parent = write(
        "parent.yaml",
        """
        state: {files: {type: array}, rows: {type: array}}
        inputs: [files]
        output: rows
        start: all
        nodes:
          all: {use: parts/child.yaml, with: {unit: "!"}, each: {in: files, as: doc, into: rows}, next: end}
        """,
    )

    run = cogloom.load(parent).run({"files": ["a", 5, "ccc"]})

    assert (run.path, run.output[0], run.output[2]) == (["all"], 2, 4)
    assert '"doc" does not fit' in run.output[1]["error"]


def test_a_subgraph_shares_the_keys_that_both_declare_and_hands_back_its_answer():
    nodes = {"count": {"use": counter(until=7), "next": "say"}, "say": {"use": one_node("respond"), "next": "end"}}
    graph = Graph(
        start="count", nodes=nodes, state=COUNT, output="count", models={"default": ScriptedModel(text="Hi.")}
    )

    run = graph.run({"count": 5, "input": "Hello"})

    assert (run.output, run.answer, run.path) == (7, "Hi.", ["count", "say"])
    assert [event.node for event in run.events if event.type == "visit_started"][:3] == ["count", *["count/tick"] * 2]


def test_blocking_calls_work_inside_a_running_loop_and_inside_a_node():
    @node(writes=["result"])
    async def nested(state):
        return {"result": counter().run().output}

    async def notebook():
        return one_node(nested, output="result").run().output, (await counter().arun()).output

    assert asyncio.run(notebook()) == (3, 3)


def test_each_fits_results_to_the_items_schema_and_says_how_many_failed():
    state = {"rows": {"type": "array", "minItems": 2, "items": {"type": "integer"}}}
    number = node(reads=["item"], writes=["n"])(lambda state: {"n": int(state["item"])})
    nodes = {"map": {"use": number, "each": {"in": "sources", "into": "rows"}, "next": "end"}}

    run = Graph(start="map", nodes=nodes, state=state, output="rows").run({"sources": ["1", "x", "3"]})

    assert (run.output[::2], run.unresolved[0][:12]) == ([1, 3], "1 of 3 items")


def test_a_subgraph_has_its_parents_limits_unless_it_states_its_own():
    def outer(visits):
        return one_node(counter(until=300), limits={"visits": visits}, state=COUNT, output="count").run()

    assert (outer(300).output, outer(5).status) == (300, "limit")
