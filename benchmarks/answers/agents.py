"""The agents that are compared. Each takes a question and a model, and gives an answer and whether it is doubted."""

import random
from collections import Counter
from functools import partial
from pathlib import Path

import langchain_peer
from ruamel.yaml import YAML

import cogloom
from cogloom.spec.transforms import without_node
from cogloom.tools.search import search_documents

HERE = Path(__file__).resolve().parent
RESEARCH, ONE_SEARCH = HERE.parent.parent / "graphs/research.yaml", HERE / "one_search.yaml"


def agents(folder, questions):
    def declared(path):
        keys = YAML(typ="safe").load(path)
        return keys, keys["tools"]["search"]["with"] | {"path": folder}

    def ours(path, question, model, is_faulty=False, left_out=None):
        (keys, settings), asked = declared(path), Counter()

        def search(query: str, ctx: cogloom.Context) -> list[dict[str, str]]:
            """Search the documents."""
            asked[query] += 1
            luck = random.Random(f"{question} {query} {asked[query]}")  # The same for every agent that asks this.
            if is_faulty and luck.random() < 1 / 3:
                if luck.random() < 1 / 2:
                    raise cogloom.ToolError("The search service is unavailable (503).")
                query = luck.choice([other for other in questions if other != question])
            return search_documents(query, ctx, **settings)

        keys["tools"] = {"search": {"use": search}}
        graph = cogloom.Graph(**keys)
        graph = cogloom.Graph(**without_node(graph._program, left_out).data) if left_out else graph
        run = graph.run(question, model={"use": model, "context_window": model.context_window}, unattended=True)
        return run.answer or "", run.status != "completed" or bool(run.unresolved)

    def langchain(question, model):
        call = {"use": "call", "with": {"tool": "search", "arguments": {"query": "{{ input }}"}}, "next": "end"}
        tools = {"search": {"use": "search_documents", "with": declared(ONE_SEARCH)[1]}}
        graph = cogloom.Graph(start="call", nodes={"call": call}, tools=tools, output="result")
        return langchain_peer.answer(question, model, lambda query: graph.run(query).output), False

    return {
        "research": partial(ours, RESEARCH),
        "one search": partial(ours, ONE_SEARCH),
        "create_agent": langchain,
        "research, with faults": partial(ours, RESEARCH, is_faulty=True),
        "no evaluate, with faults": partial(ours, RESEARCH, is_faulty=True, left_out="evaluate"),
    }
