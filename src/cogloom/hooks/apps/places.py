"""Names the node or sub-agent of a LangGraph app that makes a call."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import ensure_config

from cogloom.core.replay import is_within
from cogloom.engine.caller import caller
from cogloom.engine.journal import VisitJournal


def node_path(metadata: Mapping[str, Any], root_name: str) -> str:
    """Returns the node that LangChain's metadata points to, such as "finder/model". It is empty outside an app.

    An agent that runs inside a tool takes the place of the tool's node, if it has a name of its own.
    """
    namespace = metadata.get("langgraph_checkpoint_ns") or ""
    names = [part.rpartition(":")[0] for part in namespace.split("|") if ":" in part]
    agent = metadata.get("lc_agent_name")
    if len(names) > 1 and agent and agent != root_name and agent not in names:
        names[-2] = agent
    return "/".join(names)


def journal_of_calling_node(journal: VisitJournal) -> VisitJournal:
    """Returns the journal for a call that LangChain is making now, whose events name the innermost node.

    A graph that an app's node or tool invokes by itself has no visits of its own, so only its calls can tell of it.
    """
    foreign = journal.visit.node.foreign
    if foreign is None:
        return journal
    by = caller.get()
    if by and by.journal.calls is journal.calls and is_within(by.journal.scope, journal.scope):
        journal = by.journal  # Inside a tool, it has that call's scope.
    path = node_path(ensure_config()["metadata"], foreign.graph.name)
    return journal.at_inner_node(f"/{path}") if path else journal
