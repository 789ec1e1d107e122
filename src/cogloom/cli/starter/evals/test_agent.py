"""Run with pytest. A scripted model tests the graph's wiring, and needs no key or download."""

from pathlib import Path

import cogloom
from cogloom import ScriptedModel


def test_the_agent_looks_up_stock_and_names_its_source():
    model = ScriptedModel(
        Plan={"steps": [{"id": "1", "goal": "Which warehouse stocks the Birch desk?", "needs": []}]},
        text=[ScriptedModel.call("stock", product="Birch desk"), "Kestrel", "The Kestrel warehouse."],
        EvaluationResult={
            "progress_assessment": "Found the warehouse.",
            "consistency_check": True,
            "confidence_delta": 0.3,
            "recommendation": "TERMINATE",
        },
    )

    run = cogloom.load(Path(__file__).parent / "../graphs/agent.yaml").run("Where is the Birch desk?", model=model)

    assert run.path == ["plan", "execute", "evaluate", "respond"]
    assert "stock" in run.sources
