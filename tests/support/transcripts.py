"""OpenAI-format conversations to compact."""

import json

SYSTEM = {"role": "system", "content": "You are a careful clerk."}
STATE = {
    "facts": ["It rained."],
    "decisions": [],
    "pending_actions": [],
    "forbidden_behaviours": ["Shouting."],
    "entities": [],
}
_SUBJECTS = ["the weather", "gardens", "old films", "bread", "long walks", "chess", "trains"]


def said(role, text):
    return {"role": role, "content": text}


def chatter(turns):
    subjects = (_SUBJECTS[turn % len(_SUBJECTS)] for turn in range(turns))
    lines = (
        (f"tell me something more about {each} if you would", f"there is a lot to say about {each} on a day like this")
        for each in subjects
    )
    return [said(role, text) for pair in lines for role, text in zip(("user", "assistant"), pair, strict=True)]


def calling(*calls):
    """Each call is an id, an argument and a result."""
    listed = [
        {"id": id, "type": "function", "function": {"name": "find", "arguments": json.dumps({"q": q})}}
        for id, q, _ in calls
    ]
    results = [{"role": "tool", "tool_call_id": id, "content": result} for id, _, result in calls]
    return [{"role": "assistant", "content": None, "tool_calls": listed}, *results]


def is_paired(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif message["role"] == "tool" or waiting:
            return False
        else:
            waiting = [
                call["id"]
                for call in message.get("tool_calls", ())
                if isinstance(json.loads(call["function"]["arguments"]), dict)
            ]
    return not waiting


def text_in(messages):
    return "\n".join(message["content"] or "" for message in messages)
