"""Graphs that name a hosted model, and what its provider sends."""

from support.agents import events_of, one_node

KEY = "made-up-key-0123456789"


CALL = {"id": "a", "type": "function", "function": {"name": "stock", "arguments": '{"item": "Aurora"}'}}


def stock(item: str) -> str:
    return f"{item} is in Leeds"


def asker(settings=None, **model):
    models = {"default": {"model": "openai:m", **model}}
    return one_node("prompt", {"prompt": "{{ input }}", **(settings or {})}, models=models)


def caller(**model):
    return one_node(
        "respond", {"rounds": 2}, tools={"stock": stock}, models={"default": {"model": "openai:m", **model}}
    )


def notes(run):
    return " ".join(note.text for note in events_of(run, "noted"))
