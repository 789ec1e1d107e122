"""Pictures show exactly what was declared."""

import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
from hypothesis import given, settings
from hypothesis import strategies as st

import cogloom
from support.shell import ROOT, cli, write

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = ["开始", "a b", "a_b", "x[0]", '<b>"q"</b>', "a&amp;b", "back\\N", "graph", "start"]


def graph_file(routes):
    nodes = {name: {"use": "classify", "routes": ways} for name, ways in routes.items()}
    return write("graph.yaml", json.dumps({"start": next(iter(routes)), "nodes": nodes}, ensure_ascii=False))


def drawn(svg):
    """The picture's edges as (label of source, label, label of target), read from its SVG."""
    groups = [
        (
            group.get("class"),
            group.find(f"{SVG}title").text,
            [text.text.replace("\xa0", " ") for text in group.iter(f"{SVG}text")],
        )
        for group in ElementTree.fromstring(svg).iter(f"{SVG}g")
        if group.get("class") in ("node", "edge")
    ]
    names = {title: "".join(texts[:1]) for kind, title, texts in groups if kind == "node"}
    ends = [(title.split("->"), "".join(texts)) for kind, title, texts in groups if kind == "edge"]
    return sorted((names[source], label, names[target]) for (source, target), label in ends)


@st.composite
def route_tables(draw):
    names = draw(st.lists(st.sampled_from(AWKWARD), min_size=1, unique=True))
    ways = st.dictionaries(st.sampled_from(AWKWARD), st.sampled_from([*names, "end"]), min_size=1, max_size=3)
    return {name: draw(ways) for name in names}


@given(route_tables())
@settings(max_examples=30)
def test_drawn_edges_equal_declared_edges_with_exact_labels(routes):
    declared = [(name, route, target) for name, ways in routes.items() for route, target in ways.items()]

    assert drawn(cogloom.draw(graph_file(routes))._repr_svg_()) == sorted(
        [("start", "", next(iter(routes))), *declared]
    )


def test_all_four_formats_are_drawn_with_the_verdicts_labelled():
    for kind in ("svg", "png", "mmd", "dot"):
        result = cli("draw", ROOT / "graphs/research.yaml", "-o", f"out/picture.{kind}", DOCS="nowhere")
        assert result.returncode == 0, result.stderr
        assert result.stderr == ""

    verdicts = {"continue", "replan", "escalate", "terminate"}
    assert {
        label for source, label, _ in drawn(Path("out/picture.svg").read_bytes()) if source == "evaluate"
    } == verdicts
    dot = pygraphviz.AGraph("out/picture.dot")
    assert {edge.attr["label"] for edge in dot.edges()} >= verdicts
    assert set(re.findall(r'\|"(\w+)"\|', Path("out/picture.mmd").read_text())) >= verdicts
    assert Path("out/picture.png").read_bytes().startswith(b"\x89PNG")


def test_mermaid_keeps_names_apart_and_markup_as_text():
    graph_file({name: {"one": "end", "two": "end"} for name in AWKWARD})

    text = cli("draw", "graph.yaml").stdout

    labels = [
        re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in re.findall(r'\{\{"(.*?)<br/>', text)
    ]
    assert labels == AWKWARD
    assert text.count("-->") == 1 + 2 * len(AWKWARD)
    assert "<b>" not in text


def test_an_unknown_format_or_target_is_bad_input():
    graph_file({"a": {"x": "nowhere"}})

    assert [cli("draw", "graph.yaml", "-o", name).returncode for name in ("a.jpg", "a.svg")] == [2, 2]
    assert not Path("a.svg").exists()


@given(route_tables(), st.randoms(), st.booleans())
@settings(max_examples=30)
def test_every_recorded_transition_is_in_the_picture_with_its_count(routes, rng, is_nested):
    names = list(routes)
    for name, after in zip(names, [*names[1:], "end"], strict=True):
        routes[name]["onward"] = after

    @cogloom.node(routes="any")
    def wander(state, ctx):
        return {"route": rng.choice(ctx.routes)}

    nodes = {name: {"use": wander, "routes": ways} for name, ways in routes.items()}
    graph = cogloom.Graph(start=names[0], nodes=nodes, limits={"visits": 12})
    if is_nested:
        graph = cogloom.Graph(start="outer", nodes={"outer": {"use": graph, "next": "end"}})
    run = graph.run()

    moves = [event for event in run.events if event.type == "visit_finished" and event.route]
    taken = Counter((move.node.removeprefix("outer/"), move.route, move.next) for move in moves)
    counted = [
        (source.partition(" \u00d7")[0], label.partition(" \u00d7")[0], target.partition(" \u00d7")[0] or "end", label)
        for source, label, target in drawn(cogloom.draw(run=run.run_id)._repr_svg_())
        if re.match(r".+ \u00d7", label)
    ]
    assert {tuple(edge): int(label.partition("\u00d7")[2]) for *edge, label in counted} == taken


def test_a_run_is_drawn_on_its_own_graph_if_the_file_has_lost_its_edges():
    run = cogloom.load(graph_file({"a": {"x": "end", "y": "end"}})).run(
        "?", model=cogloom.ScriptedModel(Route={"route": "x"})
    )
    assert '==>|"x \u00d71"|' in cli("draw", "graph.yaml", "--run", run.run_id).stdout

    result = cli("draw", graph_file({"a": {"y": "end", "z": "end"}}), "--run", "last")

    assert '"x \u00d71"' in result.stdout
    assert "is drawn as it was" in result.stderr
    for changed in ({"a": {"x": "send"}, "send": {"x": "end"}}, {"z": {"x": "a"}, "a": {"x": "end"}}):
        assert cogloom.draw(graph_file(changed), run=run).warning


def test_subgraphs_are_boxed_and_one_that_contains_itself_stays_closed():
    assert cli("draw", ROOT / "graphs/front_desk.yaml").stdout.count("  subgraph ") == 3
    write("loop.yaml", "start: a\nnodes:\n  a: {use: loop.yaml, next: end}")

    assert '[["a<br/>' in cli("draw", "loop.yaml").stdout


def test_a_plain_langgraph_graph_is_drawn_and_a_graph_shows_itself_in_a_notebook():
    write(
        "app.py",
        """
        from langgraph.graph import END, MessagesState, StateGraph

        def idle(state):
            return {}

        inner = StateGraph(MessagesState).add_node("deep", idle).set_entry_point("deep").compile()
        graph = StateGraph(MessagesState).add_node("think", idle).add_node("act", inner).set_entry_point("think")
        graph.add_conditional_edges("think", idle, {"tool": "act", "retry": "act", "done": END})
        graph.add_edge("act", "think")
        """,
    )

    assert cli("draw", "app.py:graph", "-o", "app.svg").returncode == 0

    edges = drawn(Path("app.svg").read_bytes())
    assert {label for source, label, _ in edges if source == "think"} == {"tool, retry", "done"}
    assert ("", "", "deep") in edges
    assert ("evaluate", "replan", "plan") in drawn(cogloom.load(ROOT / "graphs/research.yaml")._repr_svg_())
