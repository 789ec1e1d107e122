"""Scripted agents for long jobs. Their replies follow from the request alone, so they survive a kill."""

import cogloom
from cogloom import ScriptedModel

ROUTES = {"continue": "execute", "replan": "plan", "escalate": "respond", "terminate": "respond"}
STANDARD = {
    "execute": {"use": "execute", "next": "evaluate"},
    "evaluate": {"use": "evaluate", "routes": ROUTES},
    "plan": {"use": "plan", "next": "execute"},
    "respond": {"use": "respond", "next": "end"},
}


def results_in(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def approving(request):
    is_before_an_action = "is about to make" in request["messages"][-1]["content"]
    verdict = {"progress_assessment": "Right.", "consistency_check": True, "confidence_delta": 0.3}
    return verdict | {"recommendation": "CONTINUE" if is_before_an_action else "TERMINATE"}


def calling(*calls, then="Done."):
    """A model that makes the calls, each a tool's name and its arguments, one to a round."""

    def reply(request):
        made = len(results_in(request))
        if made < len(calls) and request.get("tool_choice") != "none":
            return ScriptedModel.call(calls[made][0], **calls[made][1])
        return then

    return ScriptedModel(text=reply, EvaluationResult=approving)


def standard(model, tools, settings=None, start="execute", **keys):
    nodes = STANDARD | {"execute": STANDARD["execute"] | {"with": settings or {}}}
    return cogloom.Graph(start=start, nodes=nodes, models={"default": model}, tools=tools, **keys)


def plain(model, tools, settings=None, **keys):
    node = {"use": "respond", "with": {"rounds": 20} | (settings or {}), "next": "end"}
    return cogloom.Graph(start="respond", nodes={"respond": node}, models={"default": model}, tools=tools, **keys)
