"""`respond`: answers from the findings. Sources and doubts go in fields of their own, set by code."""

from typing import Any

from cogloom.agents.persona import system_prompt
from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.messages import Reply
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.tool_result import quoted
from cogloom.core.verdict import escalation_in
from cogloom.core.workspace import Finding, Passage, Workspace
from cogloom.loop.evidence import TOKENS, drawn_on, fair_length
from cogloom.loop.thread import background
from cogloom.nodes.loop.conversation import RespondSettings, converse
from cogloom.nodes.loop.lookup import look_up
from cogloom.nodes.loop.tool_loop import STALLED, ToolLoop
from cogloom.util.errors import UnreadableReply
from cogloom.util.values import both_ends


@node(
    reads=lambda settings: settings.reads,
    writes=lambda settings: [*(["result"] if settings.shape else []), "answer", "sources", "unresolved"],
    model_calls=lambda settings: (TYPED_ATTEMPTS if settings.shape else 1) + settings.rounds,
)
async def respond(state: State, ctx: Context, settings: RespondSettings) -> Update:
    work, characters = Workspace.of(state), settings.max_result_characters
    evidence = [passage for finding in reversed(work.standing) for passage in _shown(finding, ctx)]
    # A plan can miss what the task's own words would have found.
    outcomes = await look_up(ctx, settings, state["input"], work.standing)
    evidence = list(dict.fromkeys([*evidence, *(p for each in outcomes for p in each.as_evidence(characters))]))
    unresolved = state["unresolved"] + _unresolved(state, work) + [each.error for each in outcomes if each.error]
    loop = ToolLoop(ctx, settings.rounds, characters, settings.shape)
    if not unresolved and _is_reported(work, ctx, settings):
        reply = Reply(text=work.standing[-1].text)
    elif work.plan or work.findings or settings.lookup or settings.prompt:
        variables: dict[str, Any] = {"work": work, "evidence": quoted(_fitted(evidence, ctx))}
        variables |= background(state, ctx, settings.history)
        voice = system_prompt(ctx.character, settings.style) if ctx.character else None
        has_acted = any(passage.text in each.log for each in work.findings for passage in each.evidence)
        prompt = "report" if ctx.profile == "small" and has_acted else "respond"
        # After a long prompt, a small model forgets its examples and explains itself.
        variables["needs_reminder"] = _is_plain_and_small(ctx, settings)
        messages = settings.messages(ctx, prompt, state, voice=voice, **variables)
        reply = await loop.answer(messages, may_cut=bool(evidence) or None)
    else:
        reply = await converse(state, loop, settings, work)
    answer = reply.text.strip()
    if reply.finish == "refusal" or not answer:
        raise UnreadableReply(f"No answer: {reply.fault or 'the model only called a tool'}.").of(reply.call)
    if reply.fault:
        unresolved.append(f"The answer is incomplete: {reply.fault}.")
    if loop.is_stalled:
        unresolved.append(f"The model was stopped, because {STALLED}.")
    if loop.is_spent:
        ctx.note(f"The model had to answer, because it had used all its rounds of tool calls ({settings.rounds}).")
    read = [passage for each in loop.outcomes if each.passages for passage in each.as_evidence(characters)]
    sources = _sources(state["input"], answer, work, [*evidence, *read])
    typed = {"result": loop.data} if settings.shape else {}
    return {"answer": answer, **typed, "sources": sources, "unresolved": list(dict.fromkeys(unresolved))}


def _is_plain_and_small(ctx: Context, settings: RespondSettings) -> bool:
    is_plain = settings.is_standard and not (settings.instructions or settings.shape or ctx.character)
    return is_plain and ctx.profile == "small"


def _is_reported(work: Workspace, ctx: Context, settings: RespondSettings) -> bool:
    """Whether one step did the whole task. Asked to tell that again, a small model only adds mistakes."""
    whole = [each.goal == work.task and not (each.problem or each.is_read) for each in work.standing]
    return _is_plain_and_small(ctx, settings) and not settings.lookup and whole == [True] and len(work.findings) == 1


def _shown(finding: Finding, ctx: Context) -> list[Passage]:
    """A small model is led astray by passages that the finding did not draw on."""
    cited = [passage for passage in finding.evidence if passage.source in finding.sources]
    return (cited if ctx.profile == "small" else []) or finding.evidence


def _fitted(evidence: list[Passage], ctx: Context) -> list[Passage]:
    length = fair_length([passage.text for passage in evidence], TOKENS[ctx.profile])
    if cut := sum(len(passage.text) > length for passage in evidence):
        ctx.note(f"To fit the prompt, {cut} of {len(evidence)} passages are cut to {length:,} characters.")
    return [Passage(source=passage.source, text=both_ends(passage.text, length)) for passage in evidence]


def _sources(task: str, answer: str, work: Workspace, evidence: list[Passage]) -> list[str]:
    """Those of the sound findings, and any that the answer names or draws on. Failing that, all that was read."""
    sources = [source for finding in work.standing if not finding.problem for source in finding.sources]
    sources += [passage.source for passage in evidence if f"[{passage.source}]" in answer]
    sources += [passage.source for passage in drawn_on(task, answer, evidence)]
    return list(dict.fromkeys(sources or (passage.source for passage in evidence)))


def _unresolved(state: State, work: Workspace) -> list[str]:
    doubts = [f"Contradiction: {text}" for text in work.contradictions]
    planned = {step.id for step in work.plan}
    doubts += [f"{f.goal} ({f.problem})" for f in work.findings if f.problem and f.step in planned]
    if reason := escalation_in(state):
        doubts = [reason, *doubts, *(f"{step.goal} (not done)" for step in work.untried)]
        doubts += [f"{part} (not done)" for part in state.get("verdict", {}).get("missing", ())]
    return doubts
