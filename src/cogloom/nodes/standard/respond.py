"""`respond`: passes the executor's reply on, or writes one. Code sets its sources and its doubts."""

from cogloom.agents.persona import system_prompt
from cogloom.core.action import current_action
from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.messages import Message, Reply
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.tool_result import Passage, ToolResult, quote_passages
from cogloom.core.verdict import escalation_in
from cogloom.core.workspace import OUT_OF_ROUNDS, Finding, Workspace
from cogloom.loop import Stretch
from cogloom.loop.evidence import fair_length, passages_behind
from cogloom.loop.view import View
from cogloom.nodes.prompt_settings import reads_transcript
from cogloom.nodes.standard.conversation import RespondSettings, converse
from cogloom.nodes.standard.lookup import look_up
from cogloom.nodes.standard.tool_loop import ToolLoop
from cogloom.util.errors import UnreadableReply
from cogloom.util.values import cut_middle, digest


@node(
    reads=lambda settings: settings.reads,
    writes=lambda settings: [*(["result"] if settings.shape else []), "answer", "sources", "unresolved"],
    model_calls=lambda settings: (TYPED_ATTEMPTS if settings.shape else 1) + settings.rounds,
    traits=lambda settings: ["passes_replies"] if settings.passes_replies else [],
)
async def respond(state: State, ctx: Context, settings: RespondSettings) -> Update:
    view = View(state, ctx, settings.history)
    work = view.work
    characters = settings.max_result_characters
    stretch = Stretch(state, ctx, characters=characters, view=view)
    # A plan can miss what the task's own words would have found.
    outcomes = await look_up(ctx, settings, state["input"], work.standing)
    found = [passage for each in outcomes for passage in each.as_evidence(characters)]
    evidence = list(dict.fromkeys([*(p for finding in reversed(work.standing) for p in _shown(finding, ctx)), *found]))
    wrong_actions = [*work.wrong_actions, *(text for each in outcomes for text in each.reported("wrong_actions"))]
    unresolved = [*state["unresolved"], *wrong_actions, *_unresolved(state, work)]
    unresolved += [each.error for each in outcomes if each.error]
    loop = ToolLoop(stretch, [], 0, streams=not wrong_actions, shape=settings.shape)
    has_work = work.plan or work.findings or _has_unreported_calls(work)
    update: Update = {}
    if work.ending and work.ending.words and not settings.shape:
        reply = Reply(text=work.ending.words)
    elif work.reply and settings.passes_replies:
        reply = Reply(text=work.reply)
    elif not unresolved and _is_reported(work, ctx, settings):
        reply = Reply(text=work.standing[-1].text)
    elif has_work or settings.lookup or settings.prompt:
        messages = _messages(state, settings, stretch, evidence, found)
        reply = await loop.answer(messages, may_cut=bool(evidence) or None)
    else:
        reply, loop = await converse(state, settings, stretch)
        evidence += [passage for each in stretch.outcomes if each.passages for passage in each.as_evidence(characters)]
        wrong_actions += [text for each in stretch.outcomes for text in each.reported("wrong_actions")]
        unresolved += _trouble_in(loop)
        if stretch.rounds:
            stretch.say("report", "")  # So that a later node does not take its rounds for its own.
            update = stretch.stop()
    answer = reply.text.strip()
    if reply.finish == "refusal" or not answer:
        raise UnreadableReply(f"No answer: {reply.fault or 'the model only called a tool'}.").of(reply.call)
    if reply.fault:
        unresolved.append(f"The answer is incomplete: {reply.fault}.")
    results = [*work.transcript.results, *stretch.outcomes, *outcomes]
    unresolved += _left_open_by_graphs(results)
    cited = [source for each in results for source in each.reported("sources")]
    sources = list(dict.fromkeys([*_sources(state["input"], answer, work, evidence), *cited]))
    if settings.shape:
        update["result"] = loop.data
    else:
        answer = "\n\n".join([answer, *(text for text in wrong_actions if text not in answer)])
    return update | {"answer": answer, "sources": sources, "unresolved": list(dict.fromkeys(unresolved))}


def _messages(
    state: State, settings: RespondSettings, stretch: Stretch, evidence: list[Passage], found: list[Passage]
) -> list[Message]:
    ctx = stretch.ctx
    work = stretch.work
    has_acted = any(passage.text in each.log for each in work.findings for passage in each.evidence)
    has_acted = has_acted or any(each.actions for each in work.transcript.rounds)
    prompt = "report" if ctx.model_profile.needs_help_with_answers and has_acted else "respond"
    is_quoted = not settings.is_standard or settings.instructions or not reads_transcript(prompt, ctx.profile)
    variables = {
        "evidence": quote_passages(_fitted(evidence, ctx) if is_quoted else evidence),
        "found": quote_passages(found),
        "stopped": _stopped_actions(work),
        # After a long prompt, a small model forgets its examples and explains itself.
        "needs_reminder": _is_plain_and_small(ctx, settings),
    }
    voice = system_prompt(ctx.character, settings.style) if ctx.character else None
    return settings.messages(ctx, prompt, state, view=stretch.view, voice=voice, **variables)


def _has_unreported_calls(work: Workspace) -> bool:
    """Tells whether an executor called something, and was stopped or failed before it could reply."""
    return bool(work.transcript.rounds) and not work.transcript.last_remark("report")


def _trouble_in(loop: ToolLoop) -> list[str]:
    if loop.is_spent:
        loop.ctx.note(f"The model had to answer, because it had used all its rounds of tool calls ({loop.rounds}).")
        is_called_by_a_tool = current_action.get() is not None
        if loop.counts_down or (is_called_by_a_tool and loop.rounds > 1):
            return [f"The model was stopped, because {OUT_OF_ROUNDS}."]
    return [f"The model was stopped, because {loop.stall}."] if loop.stall else []


def _left_open_by_graphs(results: list[ToolResult]) -> list[str]:
    """Returns what called graphs left unresolved. A later call with the same task stands for an earlier one."""
    latest = {digest(each.tool, each.arguments): each for each in results if each.is_report}
    return [f"{each.tool}: {text}" for each in latest.values() for text in each.reported("unresolved")]


def _stopped_actions(work: Workspace) -> list[str]:
    """Returns a line for each action that the work ended on."""
    rounds = work.transcript.rounds
    endings = {each.settled_at for each in rounds if each.was_ruled("TERMINATE")}
    lines = []
    for each in rounds:
        if each.is_waiting or (each.why_dropped and each.settled_at in endings):
            why = each.ruling.reason if each.ruling else "It had no verdict."
            lines += [f"{call.brief} was not made. {why}".strip() for call in each.actions]
    return lines


def _is_plain_and_small(ctx: Context, settings: RespondSettings) -> bool:
    is_plain = settings.is_standard and not (settings.instructions or settings.shape or ctx.character)
    return is_plain and ctx.model_profile.needs_help_with_answers


def _is_reported(work: Workspace, ctx: Context, settings: RespondSettings) -> bool:
    """Whether one step did the whole task. Asked to tell that again, a small model only adds mistakes."""
    whole = [each.goal == work.task and not (each.problem or each.is_read) for each in work.standing]
    return _is_plain_and_small(ctx, settings) and not settings.lookup and whole == [True] and len(work.findings) == 1


def _shown(finding: Finding, ctx: Context) -> list[Passage]:
    """Returns them last first, as `quoted` takes them. A small model is led astray by passages that were not used."""
    cited = [passage for passage in finding.evidence if passage.source in finding.sources]
    shown = finding.evidence
    if cited and ctx.model_profile.needs_help_with_answers:
        shown = cited
    calls = [passage for passage in shown if passage.text in finding.log]
    return [*(passage for passage in shown if passage not in calls), *reversed(calls)]


def _fitted(evidence: list[Passage], ctx: Context) -> list[Passage]:
    length = fair_length([passage.text for passage in evidence], ctx.model_profile.evidence_tokens)
    if cut := sum(len(passage.text) > length for passage in evidence):
        ctx.note(f"To fit the prompt, {cut} of {len(evidence)} passages are cut to {length:,} characters.")
    return [Passage(source=passage.source, text=cut_middle(passage.text, length)) for passage in evidence]


def _sources(task: str, answer: str, work: Workspace, evidence: list[Passage]) -> list[str]:
    """Those of the sound findings, and any that the answer names or draws on. Failing that, all that was read."""
    sources = [source for finding in work.standing if not finding.problem for source in finding.sources]
    sources += [passage.source for passage in evidence if f"[{passage.source}]" in answer]
    sources += [passage.source for passage in passages_behind(task, answer, evidence)]
    return list(dict.fromkeys(sources or (passage.source for passage in evidence)))


def _unresolved(state: State, work: Workspace) -> list[str]:
    doubts = [f"Contradiction: {text}" for text in work.contradictions]
    stopped = _stopped_actions(work)
    if stopped or work.ending:
        doubts += [*stopped, *(f"{step.goal} (not done)" for step in work.untried)]
    if work.reply and work.findings[-1].problem:
        doubts.append(f"The model was stopped, because {work.findings[-1].problem}.")
    planned = {step.id for step in work.plan}
    doubts += [f"{f.goal} ({f.problem})" for f in work.findings if f.problem and f.step in planned]
    if reason := escalation_in(state):
        doubts = [reason, *doubts, *(f"{step.goal} (not done)" for step in work.untried)]
        doubts += [f"{part} (not done)" for part in state.get("verdict", {}).get("missing", ())]
    return doubts
