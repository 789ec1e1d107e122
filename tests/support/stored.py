"""Makes one of everything that users store: `python tests/support/stored.py` adds the current format's archive.

Its models are scripted. An archive that was released is never made again.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cogloom
from cogloom import ScriptedModel, bench
from cogloom.stores.tables import current_format

RELEASED = Path(__file__).resolve().parents[1] / "released"
TAGS = {"plan": "pro"}
FILES = {
    "planner.yaml": """
version: 1
start: plan
nodes:
  plan: {use: plan, next: execute}
  execute: {use: execute, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}}
  ask: {use: escalate, routes: {answered: respond, give_up: respond}}
  respond: {use: respond, next: end}
""",
    "folders.yaml": """
version: 1
tools:
  make: {use: "os:makedirs"}
  remove: {use: "shutil:move", approval: required}
start: work
nodes:
  work: {use: call, with: {tool: make, arguments: {name: made}}, next: tidy}
  tidy: {use: call, with: {tool: remove, arguments: {src: "{{ input }}", dst: bin}, into: answer}, next: end}
""",
    "chat.yaml": """
version: 1
character: {name: Ada, bio: A guide.}
start: compact
nodes:
  compact: {use: compact, with: {budget: 600, summary: false}, next: respond}
  respond: {use: respond, next: end}
""",
    "suite.yaml": """
version: 1
graph: capitals.yaml
scenarios: [{id: peru, input: Peru, ground_truth: Lima}, {id: chad, input: Chad, ground_truth: N'Djamena}]
evaluators: [contains]
""",
    "capitals.yaml": """
version: 1
start: answer
nodes:
  answer: {use: prompt, with: {prompt: "What is the capital of {{ input }}?"}, next: end}
""",
    "branches.yaml": """
version: 1
state:
  notes: {type: array, default: [], merge: append}
  draft: {type: string, default: A draft}
start: [gather, check, app]
nodes:
  gather: {use: set, with: {values: {notes: "{{ range(400) | list }}"}}, next: more}
  more: {use: set, with: {values: {notes: [400]}}, next: join}
  check: {use: review, with: {key: draft}, routes: {approved: join, revise: join, rejected: join}}
  app: {use: "app.py:graph", next: join}
  join: {use: set, with: {values: {answer: "{{ draft }}, {{ notes | length }}, {{ answer }}"}}, next: end}
""",
    "app.py": """
from pathlib import Path

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def begin(state):
    Path("begun").touch()


def ask(state):
    return {"messages": [("assistant", interrupt("Which colour?"))]}


graph = StateGraph(MessagesState).add_sequence([begin, ask]).add_edge(START, "begin").compile()
""",
    "sorter.yaml": """
version: 1
start: sort
nodes:
  sort: {use: classify, with: {into: answer}, routes: {odd: end, even: end}}
""",
    "sorting.yaml": "version: 1\ngraph: sorter.yaml\nscenarios: numbers.csv\nevaluators: [exact]\n",
    "numbers.csv": "input,ground_truth\n" + "".join(f"{n},{('even', 'odd')[n % 2]}\n" for n in range(12)),
}


def planner(recommendation):
    verdict = {"progress_assessment": "Read.", "consistency_check": True, "confidence_delta": 0.3}
    steps = [{"id": "1", "goal": "Who designed the viaduct?", "needs": []}]
    return ScriptedModel(
        Plan={"steps": steps}, text="Edith Marlow", EvaluationResult=verdict | {"recommendation": recommendation}
    )


def fill():
    for name, text in FILES.items():
        Path(name).write_text(text.lstrip(), encoding="utf-8")
    graph = cogloom.load("planner.yaml")
    graph.run("Who designed the viaduct?", run_id="finished", user="ana", model=planner("TERMINATE"), tags=TAGS)
    cogloom.give_feedback("finished", 0, "It was her brother.", user="ana")
    graph.run("Who designed the viaduct?", run_id="asking", model=planner("ESCALATE"))
    cogloom.load("folders.yaml").run("old", run_id="approving")

    with cogloom.Agent({"name": "Ada", "bio": "A guide."}, "chat.yaml", model=ScriptedModel(text="Noted.")) as ada:
        for text in ["My order is ZX-4471.", *["And so on, " * 40] * 8]:
            ada.handle(text, user="bo", thread="long")
        ada.update(adjectives=["friendly"])
        ada.cache.set("visits", 9)

    with cogloom.Memory.open() as memory:
        old, _ = memory.add(["Ana lives in Nantes.", "Ana keeps bees."], user="ana")
        memory.add({"text": "Ana lives in Lyon.", "supersedes": old}, user="ana")
        memory.search("Ana", user="ana")
    command = [sys.executable, "-m", "cogloom"]
    subprocess.run([*command, "memory", "export", "--user", "ana", "-o", "memory.json"], check=True)

    cogloom.load("branches.yaml").run("Go", run_id="branching")
    sorter = ScriptedModel(Route=lambda r: {"route": ("even", "odd")[int(r["messages"][-1]["content"]) % 2]})
    always_odd = ScriptedModel(Route={"route": "odd"}, text="Think.")
    before = cogloom.evaluate("sorting.yaml", model=sorter)
    worse = cogloom.evaluate("sorting.yaml", model=[always_odd, sorter], baseline=before)
    cogloom.blame(worse, case=worse.regressed[0], with_model=sorter)
    tuning = cogloom.tune("sorting.yaml", "tuned.yaml", model=always_odd, budget=30)
    Path("ids.txt").write_text(f"{worse.eval_id} {tuning.eval_id}", encoding="utf-8")

    made = cogloom.evaluate("suite.yaml", model=ScriptedModel(text="Lima"), record=True)
    Path("eval.json").write_text(made.model_dump_json(), encoding="utf-8")
    config = bench.ContextConfig(lengths=[256], kinds=["basic"], positions=["start"], similarity=False)
    bench.run(config, lambda context, question: "unknown").save("context.json")


if __name__ == "__main__":
    archive = RELEASED / f"format-{current_format()}"
    if archive.with_suffix(".tar.xz").exists():
        sys.exit(f"{archive.name} has its archive already.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["COGLOOM_HOME"] = "home"
        fill()
        shutil.make_archive(str(archive), "xztar", owner="root", group="root")
