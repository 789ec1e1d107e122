"""`respond`: answers from the findings. Sources and doubts go in fields of their own, set by code."""

from __future__ import annotations

from pydantic import Field

from cogloom.core.errors import UnreadableReply
from cogloom.core.escalation import escalation_in
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import Count
from cogloom.core.node import node
from cogloom.core.persona import Medium, system_prompt
from cogloom.core.state import State, Update
from cogloom.core.work import Passage, Workspace
from cogloom.nodes.evidence import best_passages, is_supported, quoted
from cogloom.nodes.lookup import LookupSettings, look_up
from cogloom.nodes.prompting import conversation
from cogloom.nodes.talking import talk


class RespondSettings(LookupSettings):
    variables = ("work", "evidence", "conversation")

    history: Count = Field(16, description="With no plan behind it, how many earlier messages the model sees.")
    rounds: Count = Field(0, description="With no plan behind it, turns in which the model may call tools.")
    style: Medium = Field("chat", description="Which of a character's styles and examples to use.")


@node(
    reads=lambda settings: settings.reads,
    writes=["answer", "sources", "unresolved"],
    model_calls=lambda settings: 1 + settings.rounds,
)
async def respond(state: State, ctx: InnerContext, settings: RespondSettings) -> Update:
    work = Workspace.of(state)
    evidence = [passage for finding in reversed(work.standing) for passage in finding.evidence]
    # A plan can miss what the task's own words would have found.
    outcomes = await look_up(ctx, settings.lookup, state["input"], work.standing)
    for outcome in outcomes:
        evidence += outcome.as_evidence(settings.max_result_characters)
    evidence = list(dict.fromkeys(evidence))
    variables = {"work": work, "evidence": quoted(evidence), "conversation": conversation(state)}
    if work.plan or work.findings or settings.lookup or settings.prompt:
        voice = system_prompt(ctx.character, settings.style) if ctx.character else None
        reply = await ctx.converse(settings.messages("respond", state, voice=voice, **variables), stream=True)
    else:
        reply = await talk(state, ctx, settings, variables)
    answer = reply.text.strip()
    if reply.finish == "refusal" or not answer:
        raise UnreadableReply(f"No answer: {reply.fault}.").of(reply.call)
    sources = [source for finding in work.standing if not finding.problem for source in finding.sources]
    sources += [passage.source for passage in best_passages(state["input"], answer, evidence)]
    unresolved = state["unresolved"] + _unresolved(state, work) + [each.error for each in outcomes if each.error]
    if reply.fault:
        unresolved.append(f"The answer is incomplete: {reply.fault}.")
    grounds = evidence + [Passage(source="", text=finding.text) for finding in work.standing if not finding.problem]
    grounds += [Passage(source="", text=state["recalled"])] if state["recalled"] else []
    has_acted = any(passage.source == tool.name for passage in evidence for tool in ctx.tools)
    if evidence and not is_supported(answer, state["input"], grounds, has_acted):
        unresolved.append("The answer says things that its sources do not.")
    return {"answer": answer, "sources": list(dict.fromkeys(sources)), "unresolved": list(dict.fromkeys(unresolved))}


def _unresolved(state: State, work: Workspace) -> list[str]:
    doubts = [f"Contradiction: {text}" for text in work.contradictions]
    planned = {step.id for step in work.plan}
    doubts += [f"{f.goal} ({f.problem})" for f in work.findings if f.problem and f.step in planned]
    if reason := escalation_in(state):
        doubts = [reason, *doubts, *(f"{step.goal} (not done)" for step in work.untried)]
    return doubts
