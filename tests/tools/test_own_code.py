"""Users' own functions, results and modules are taken as Python means them."""

import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, NotRequired, TypedDict, Unpack

import numpy as np
import pandas as pd
import pytest

import cogloom
from cogloom import GraphError, ScriptedModel
from support.agents import one_node
from support.shell import cli, cli_json, write


def called(tool, **arguments):
    return one_node("call", {"tool": "t", "arguments": arguments}, tools={"t": tool}, output="result").run()


def rows():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute("SELECT 1 AS id, 'Ana' AS name").fetchall()


async def pieces():
    yield "a"
    yield "b"


@dataclass
class Total:
    sum: object


@pytest.mark.parametrize(
    ("tool", "data"),
    [
        (lambda: pd.DataFrame({"n": range(80)}), [{"n": n} for n in range(80)]),
        (lambda: pd.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k").sum(), [{"k": "a", "n": 3}]),
        (lambda: pd.Series({"a": 1.5, "b": np.nan}), {"a": 1.5, "b": None}),
        (
            lambda: pd.DataFrame({"due": pd.to_datetime(["2026-01-02", None])}).to_dict("records"),
            [{"due": "2026-01-02T00:00:00"}, {"due": None}],
        ),
        (lambda: {np.int64(7): np.bool_(False), "m": np.eye(1)}, {"7": False, "m": [[1.0]]}),
        (lambda: np.array(["2026-01-02"], "datetime64[ns]"), ["2026-01-02T00:00:00"]),
        (lambda: Total([np.float32(0.5), Decimal("1.10")]), {"sum": [0.5, "1.10"]}),
        (rows, [{"id": 1, "name": "Ana"}]),
        (pieces, ["a", "b"]),
        (lambda: (letter for letter in "ab"), ["a", "b"]),
    ],
)
def test_a_result_becomes_the_data_that_it_holds(tool, data):
    assert repr(called(tool).output) == repr(data)


class Filters(TypedDict):
    city: str
    stars: NotRequired[int]


def test_star_parameters_take_arguments():
    def add(scale: int, *numbers: float):
        return scale * sum(numbers)

    def find(query: str, **limits: int):
        return [query, limits]

    def hotels(**filters: Unpack[Filters]):
        return filters

    assert called(add, scale=2, numbers=[1, 2]).output == 6
    assert called(find, query="a", top="3").output == ["a", {"top": 3}]
    assert called(hotels, city="Lyon").output == {"city": "Lyon"}
    assert called(find, query="a", top="many").status == "failed"
    with pytest.raises(cogloom.GraphError, match='needs "city"'):
        called(hotels, stars=3)


def test_the_text_of_annotated_reaches_the_model():
    def weather(unit: Annotated[str, "C or F"], city: Annotated[str, "In English"] | None = None): ...

    one_node("respond", {"rounds": 1}, tools={"t": weather}).run("Hi", model=(model := ScriptedModel(text="Hello.")))

    fields = model.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert [each["description"] for each in fields.values()] == ["C or F", "In English"]


def test_a_signature_that_no_model_can_fill_is_refused():
    def query(**connections: sqlite3.Connection): ...

    with pytest.raises(GraphError, match="simpler type"):
        called(query)


def answering(imports, value="X"):
    function = f"def f(state): return {{'answer': str({value})}}"
    return f"import cogloom\n{imports}\n@cogloom.node(writes=['answer'])\n{function}\n"


def graph_of(*uses):
    names = [*(f"n{at}" for at in range(len(uses))), "end"]
    nodes = ", ".join(f"n{at}: {{use: '{use}', next: {names[at + 1]}}}" for at, use in enumerate(uses))
    return write("graphs/graph.yaml", f"start: n0\nnodes: {{{nodes}}}")


@pytest.mark.parametrize("is_a_package", [True, False])
@pytest.mark.parametrize("imports", ["from cart import X", "from .cart import X", "from kiosk.cart import X"])
def test_a_file_is_one_module_by_any_name(imports, is_a_package):
    write("kiosk/__init__.py" if is_a_package else "kiosk/README", "")
    write("kiosk/cart.py", answering("X = []", "X.append('lamp')"))
    write("kiosk/checkout.py", answering(imports))

    assert cogloom.load(graph_of("../kiosk/cart.py:f", "../kiosk/checkout.py:f")).run().answer == "['lamp']"


def test_each_folder_gets_its_own_neighbour_and_no_file_shadows_a_library():
    for name in "ab":
        write(f"{name}/utils.py", f"X = '{name}'")
        write(f"{name}/json.py", answering("import json\nfrom utils import X", "json.dumps(X)"))

    run = cogloom.load(graph_of("../a/json.py:f", "../b/json.py:f")).run()

    assert [event.update["answer"] for event in run.events if event.type == "visit_finished"] == ['"a"', '"b"']


def test_a_module_of_the_project_can_be_named():
    write("shop/prices.py", answering("from .rates import X"))
    write("shop/rates.py", "X = 7")

    assert cli_json("run", graph_of("shop.prices:f"))["answer"] == "7"


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_program_shares_a_module_with_its_graph(order):
    write("cart.py", answering("X = []"))
    steps = ["import cart", f"graph = cogloom.load('{graph_of('../cart.py:f')}')"]
    lines = ["import cogloom", *(steps[at] for at in order), "cart.X.append(1)", "assert graph.run().answer == '[1]'"]

    assert subprocess.run([sys.executable, write("app.py", "\n".join(lines))], check=False).returncode == 0


def test_an_edit_to_an_imported_file_is_seen_at_the_next_load():
    write("n.py", answering("from settings import X"))
    answers = []
    for value in "12":
        write("settings.py", f"X = {value}")
        answers.append(cogloom.load(graph_of("../n.py:f")).run().answer)

    assert answers == ["1", "2"]


def test_the_command_reads_dotenv_and_the_environment_wins():
    write(".env", "\ufeffexport FIRST=file\r\nSECOND='file' # A remark.\r\n")
    write("n.py", answering("import os", "os.environ['FIRST'] + ' ' + os.environ['SECOND']"))

    assert cli("run", graph_of("../n.py:f"), SECOND="own").stdout.strip() == "file own"
