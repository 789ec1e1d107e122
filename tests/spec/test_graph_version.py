"""A graph's version changes with its files, and with nothing else."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import cogloom
from support.shell import cli_json, write

FILES = {
    "main.yaml": """
        instructions: {file: rules.md}
        character: ada.yaml
        models: {default: {model: "openai:m", base_url: "${ADDRESS:-http://localhost:1/v1}"}}
        tools: {look: {use: "langchain_helpers.py:look"}, make: {use: "os:makedirs"}}
        start: inner
        nodes:
          inner: {use: inner.yaml, next: tidy}
          tidy: {use: "tidying.py:tidy", next: end}
        """,
    "inner.yaml": "start: old\nnodes: {old: {use: prompt, with: {prompt: {file: say.md}}, next: end}}",
    "ada.yaml": "name: Ada\nbio: An old guide.",
    "rules.md": "Be old.\nBe brief.",
    "say.md": "An old question: {{ input }}",
    "langchain_helpers.py": 'def look() -> str:\n    "Looks."\n    return "old"\n',
    "tidying.py": 'import cogloom\n@cogloom.node(writes=["answer"])\ndef tidy(state): return {"answer": "old"}',
}
BUILT = """
from pathlib import Path

import cogloom

@cogloom.node(writes=["answer"])
def tidy(state):
    return {"answer": "old"}

nodes = {
    "inner": {"use": str(Path("inner.yaml").absolute()), "next": "tidy"},
    "tidy": {"use": tidy, "next": "end"},
}
print(cogloom.Graph(start="inner", nodes=nodes, models={"default": cogloom.ScriptedModel(text="Hi")}).version)
"""
APP = """
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from wording import PROMPT

graph = create_agent(FakeListChatModel(responses=["old"]), system_prompt=PROMPT)
"""


def make_project(folder):
    Path(folder).mkdir()
    for name, text in FILES.items():
        write(f"{folder}/{name}", text)
    return Path(folder)


def edit(path):
    path.write_text(path.read_text().replace("old", "new"))


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"main.yaml"}))
def test_an_edit_to_any_file_that_a_graph_names_is_a_new_version(name):
    project = make_project("project")
    before = cogloom.load(project / "main.yaml")

    edit(project / name)

    assert cogloom.load(project / "main.yaml").version != before.version


def test_the_version_is_the_same_in_another_folder_with_other_line_ends_and_variables(monkeypatch):
    version = cogloom.load(make_project("here") / "main.yaml").version
    there = make_project("there")
    for file in there.iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("ADDRESS", "http://localhost:2/v1")
    monkeypatch.chdir(there)

    assert cogloom.load("main.yaml").version == version


def test_a_run_has_the_version_that_was_loaded_whatever_becomes_of_the_files():
    project = make_project("project")
    graph = cogloom.load(project / "main.yaml")
    version = graph.version
    edit(project / "tidying.py")

    run = graph.run("Hi", model=cogloom.ScriptedModel(text="Hello"))

    assert run.answer == "old"
    assert cogloom.load_run(run.run_id).graph_version == version


def test_a_graph_that_is_built_in_python_has_the_version_of_its_code():
    def version_in(folder):
        return subprocess.run([sys.executable, "built.py"], cwd=folder, capture_output=True, check=True).stdout

    write(make_project("here") / "built.py", BUILT)
    shutil.copytree("here", "there")
    version = version_in("here")
    assert version_in("there") == version

    edit(Path("there/built.py"))
    assert version_in("there") != version


def test_an_app_has_the_version_of_its_file_and_its_system_prompt():
    def version_in(folder):
        return cli_json("run", f"{folder}/app.py:graph", "Hi")["graph_version"]

    for folder in ("first", "same", "edited", "reworded"):
        Path(folder).mkdir()
        write(f"{folder}/app.py", APP)
        write(f"{folder}/wording.py", 'PROMPT = "Be old."')
    edit(Path("edited/app.py"))
    edit(Path("reworded/wording.py"))

    version = version_in("first")
    assert version_in("same") == version
    assert version_in("edited") != version
    assert version_in("reworded") != version

    suite = write("first/suite.yaml", "graph: app.py:graph\nscenarios: [{input: Hi}]\nevaluators: [completed]")
    [run_id] = cogloom.evaluate(suite).scenarios[0].run_ids
    assert cogloom.load_run(run_id).graph_version == version


def test_what_a_function_is_bound_to_counts_unless_it_is_live_data():
    def count(state, *, step, seen):
        return {"answer": str(len(seen) + step)}

    def version_with(**bound):
        node = cogloom.node(writes=["answer"])(partial(count, **bound))
        return cogloom.Graph(start="count", nodes={"count": {"use": node, "next": "end"}}).version

    version = version_with(step=1, seen=[])
    assert version_with(step=1, seen=["a visitor"]) == version
    assert version_with(step=2, seen=[]) != version
