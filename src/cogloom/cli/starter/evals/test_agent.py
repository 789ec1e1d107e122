"""Run with pytest. A scripted model tests the graph's wiring, and needs no key or download."""

from pathlib import Path

import cogloom
from cogloom import ScriptedModel

AGENT = cogloom.load(Path(__file__).parent / "../graphs/agent.yaml")


def test_the_agent_looks_up_stock_and_names_its_source():
    model = ScriptedModel(text=[ScriptedModel.call("stock", product="Birch desk"), "The Kestrel warehouse."])

    run = AGENT.run("Where is the Birch desk?", model=model)

    assert run.answer == "The Kestrel warehouse."
    assert "stock" in run.sources


def test_an_action_that_the_evaluator_stops_is_not_made():
    model = ScriptedModel(
        text=[ScriptedModel.call("reserve", product="Aurora lamp", units=12), "I can reserve 5 at most."],
        EvaluationResult={
            "progress_assessment": "The limit is 5 units.",
            "consistency_check": True,
            "confidence_delta": 0,
            "recommendation": "TERMINATE",
        },
    )

    run = AGENT.run("Reserve 12 Aurora lamps.", model=model)

    assert run.path == ["execute", "evaluate", "respond"]
    assert run.usage.tool_calls == 0
