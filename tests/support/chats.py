"""A graph that remembers, and short ways to script its reflections."""

import os
from pathlib import Path

from cogloom import Graph, ScriptedModel


def chat(use="reflect", recall=None, limits=None, **settings):
    nodes = {
        "recall": {"use": "recall", "with": recall, "next": "respond"},
        "respond": {"use": "respond", "next": "after"},
        "after": {"use": use, "with": settings, "next": "end"},
    }
    return Graph(start="recall", nodes=nodes, limits=limits)


def reflection(*facts, relationships=(), thought="I did well enough."):
    """A fact is a claim or a whole dict. A relationship is a source, a target and tags."""
    return {
        "thought": thought,
        "facts": [fact(each) if isinstance(each, str) else each for each in facts],
        "relationships": [{"sourceEntityId": s, "targetEntityId": t, "tags": tags} for s, t, *tags in relationships],
    }


def fact(claim, **keys):
    return {"claim": claim, "type": "fact", "in_bio": False, "already_known": False, **keys}


def tell(text, *facts, graph=None, reply="I see.", relationships=(), **arguments):
    """One turn with no thread, which is reflected on at once."""
    model = ScriptedModel(text=reply, Reflection=reflection(*facts, relationships=relationships))
    return (graph or chat()).run(text, model=model, **{"user": "ana", **arguments})


def seen_by_model(question, graph=None, **arguments):
    """All that the model is shown when it answers."""
    model = ScriptedModel(text="Fine.", Reflection=reflection())
    (graph or chat()).run(question, model=model, **{"user": "ana", **arguments})
    return "\n".join(message["content"] for message in model.requests[0]["messages"])


def asked_for(model, schema):
    return [r for r in model.requests if r.get("response_format", {}).get("json_schema", {}).get("name") == schema]


def texts(items):
    return [item.text for item in items]


def home():
    return Path(os.environ["COGLOOM_HOME"])


def stored_bytes():
    return b"\n".join(path.name.encode() + path.read_bytes() for path in home().rglob("*") if path.is_file())
