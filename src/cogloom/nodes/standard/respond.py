"""`respond`: passes the executor's reply on, or writes one. Code sets its sources and its doubts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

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
from cogloom.nodes.standard.lookup import look_up, show_attachments
from cogloom.nodes.standard.tool_loop import ToolLoop
from cogloom.util.errors import UnreadableReply
from cogloom.util.values import cut_middle, digest


@dataclass(frozen=True)
class _Draft:
    """A reply that is to become the answer, with what came up while it was written."""

    reply: Reply
    data: Any = None  # The answer as typed data, if the node has a schema.
    evidence: Sequence[Passage] = ()
    trouble: Sequence[str] = ()
    update: Update = field(default_factory=dict)  # The tool rounds, for the transcript.


@dataclass(frozen=True)
class _Reports:
    """What the answer has to pass on from the sub-agents that were called, and from the verdicts."""

    wrong_actions: list[str]
    unresolved: list[str]
    sources: list[str]


@node(
    reads=lambda settings: settings.reads,
    writes=lambda settings: [*(["result"] if settings.shape else []), "answer", "sources", "unresolved"],
    model_calls=lambda settings: (TYPED_ATTEMPTS if settings.shape else 1) + settings.rounds,
    traits=lambda settings: ["passes_replies"] if settings.passes_replies else [],
)
async def respond(state: State, ctx: Context, settings: RespondSettings) -> Update:
    """Writes the run's answer, with its sources and what is left unresolved.

    The answer is a reply that exists already, or the model's account of the work, or with no work a turn of chat.
    """
    view = View(state, ctx, settings.history)
    work = view.work
    characters = settings.max_result_characters
    stretch = Stretch(state, ctx, characters=characters, view=view)
    # A plan can miss what the task's own words would have found.
    lookups = await look_up(ctx, settings, state["input"], work.standing)
    found = [passage for each in lookups for passage in each.as_evidence(characters)]
    of_findings = [passage for finding in reversed(work.standing) for passage in _passages_to_show(finding, ctx)]
    evidence = list(dict.fromkeys([*of_findings, *found]))
    reports = _gather_reports(stretch, lookups)
    unresolved = [*state["unresolved"], *reports.wrong_actions, *_doubts_about_work(state, work)]
    unresolved += [each.error for each in lookups if each.error]

    existing = _find_existing_reply(work, ctx, settings, has_doubts=bool(unresolved))
    has_work = work.plan or work.findings or _has_unreported_calls(work)
    if existing is not None:
        draft = _Draft(Reply(text=existing))
    elif has_work or settings.lookup or settings.prompt:
        # An answer is not streamed if warnings of wrong actions are yet to be added to it.
        messages = [*_messages_for_answer(state, settings, stretch, evidence, found), *show_attachments(lookups)]
        draft = await _write_answer(messages, settings, stretch, evidence, streams=not reports.wrong_actions)
    else:
        draft = await _take_a_turn_of_chat(state, settings, stretch)
        reports = _gather_reports(stretch, lookups)  # The model may have called sub-agents just now.

    reply = draft.reply
    evidence += draft.evidence
    unresolved += draft.trouble
    update = dict(draft.update)
    answer = _require_answer(reply)
    if reply.fault:
        unresolved.append(f"The answer is incomplete: {reply.fault}.")
    unresolved += reports.unresolved
    sources = list(dict.fromkeys([*_choose_sources(state["input"], answer, work, evidence), *reports.sources]))
    if settings.shape:
        update["result"] = draft.data
    else:
        warnings = [text for text in reports.wrong_actions if text not in answer]
        answer = "\n\n".join([answer, *warnings])
    return update | {"answer": answer, "sources": sources, "unresolved": list(dict.fromkeys(unresolved))}


async def _write_answer(
    messages: list[Message], settings: RespondSettings, stretch: Stretch, evidence: list[Passage], *, streams: bool
) -> _Draft:
    """Has the model write the answer from the work that was done, as text or as typed data. It calls no tool."""
    writer = ToolLoop(stretch, opening=[], rounds=0, streams=streams, shape=settings.shape)
    may_cut = True if evidence else None  # Evidence may be cut to fit. None leaves it to the graph.
    reply = await writer.answer(messages, may_cut=may_cut)
    return _Draft(reply, writer.data)


async def _take_a_turn_of_chat(state: State, settings: RespondSettings, stretch: Stretch) -> _Draft:
    """Has the model reply to the user, after any rounds of tool calls that the node allows."""
    reply, loop = await converse(state, settings, stretch)
    results = [each for each in stretch.outcomes if each.passages]
    evidence = [passage for each in results for passage in each.as_evidence(settings.max_result_characters)]
    trouble = _trouble_in(loop)
    update: Update = {}
    if stretch.rounds:
        stretch.say("report", "")  # An empty report closes the stretch, so that no later node continues these rounds.
        update = stretch.stop()
    return _Draft(reply, loop.data, evidence, trouble, update)


def _gather_reports(stretch: Stretch, lookups: list[ToolResult]) -> _Reports:
    """Returns what was reported by the sub-agents that earlier nodes, or this one so far, have called."""
    work = stretch.work
    reports = [each for each in (*work.transcript.results, *stretch.outcomes, *lookups) if each.is_report]
    wrong_actions = [
        *work.progress.wrong_actions,
        *(text for each in reports for text in each.reported("wrong_actions")),
    ]
    # A later call with the same task may have settled what an earlier one left open.
    latest = {digest(each.tool, each.arguments): each for each in reports}
    return _Reports(
        wrong_actions=list(dict.fromkeys(wrong_actions)),
        unresolved=[f"{each.tool}: {text}" for each in latest.values() for text in each.reported("unresolved")],
        sources=[source for each in reports for source in each.reported("sources")],
    )


def _find_existing_reply(work: Workspace, ctx: Context, settings: RespondSettings, *, has_doubts: bool) -> str | None:
    """Returns a text that can be the answer with no model call: a tool's last words, a reply, or a step's report."""
    if work.ending and work.ending.words and not settings.shape:
        return work.ending.words
    if work.reply and settings.passes_replies:
        return work.reply
    # Asked to tell again what one step has reported, a small model only adds mistakes.
    if _is_plain_and_small(ctx, settings) and not settings.lookup and not has_doubts and _is_done_by_one_step(work):
        return work.standing[-1].text
    return None


def _require_answer(reply: Reply) -> str:
    """Returns a reply's text. Raises UnreadableReply if the model refused or said nothing."""
    answer = reply.text.strip()
    if reply.finish == "refusal" or not answer:
        raise UnreadableReply(f"No answer: {reply.fault or 'the model only called a tool'}.").of(reply.call)
    return answer


def _messages_for_answer(
    state: State, settings: RespondSettings, stretch: Stretch, evidence: list[Passage], found: list[Passage]
) -> list[Message]:
    """Returns the request that has the model write the answer. `found` is the evidence of this node's own lookups."""
    ctx = stretch.ctx
    work = stretch.work
    prompt = "respond"
    if ctx.model_profile.needs_help_with_answers and _has_done_more_than_search(work):
        prompt = "report"  # A small model has one prompt to answer from passages, and one to tell what was done.
    # The standard prompt shows the transcript, which is fitted already. Any other may quote the evidence instead.
    is_quoted = not settings.is_standard or settings.instructions or not reads_transcript(prompt, ctx.profile)
    variables = {
        "evidence": quote_passages(_cut_to_fit(evidence, ctx) if is_quoted else evidence),
        "found": quote_passages(found),
        "stopped": _stopped_actions(work),
        # After a long prompt, a small model forgets its examples and explains itself.
        "needs_reminder": _is_plain_and_small(ctx, settings),
    }
    voice = system_prompt(ctx.character, settings.style) if ctx.character else None
    return settings.messages(ctx, prompt, state, view=stretch.view, voice=voice, **variables)


def _has_done_more_than_search(work: Workspace) -> bool:
    if any(each.actions for each in work.transcript.rounds):
        return True
    # The result of any call but a search is in a finding's evidence as its line of the log.
    return any(passage.text in finding.log for finding in work.findings for passage in finding.evidence)


def _has_unreported_calls(work: Workspace) -> bool:
    """Tells whether an executor called something, and was stopped or failed before it could reply."""
    return bool(work.transcript.rounds) and not work.transcript.last_remark("report")


def _trouble_in(loop: ToolLoop) -> list[str]:
    """Returns, for `unresolved`, why a conversation's tool loop was cut short, if it was."""
    if loop.is_spent:
        loop.ctx.note(f"The model had to answer, because it had used all its rounds of tool calls ({loop.rounds}).")
        # A few rounds may be meant to be used up. But a sub-agent's caller has to know that it may not have finished.
        is_called_by_a_tool = current_action.get() is not None
        if loop.counts_down or (is_called_by_a_tool and loop.rounds > 1):
            return [f"The model was stopped, because {OUT_OF_ROUNDS}."]
    return [f"The model was stopped, because {loop.stall}."] if loop.stall else []


def _stopped_actions(work: Workspace) -> list[str]:
    """Returns a line for each proposed action that still waits, or that was dropped when a verdict ended the work."""
    rounds = work.transcript.rounds
    # One TERMINATE drops every round that waits, and they are all settled at its place in the transcript.
    terminations = {each.settled_at for each in rounds if each.was_ruled("TERMINATE")}
    lines = []
    for each in rounds:
        if each.is_waiting or (each.why_dropped and each.settled_at in terminations):
            why = each.ruling.reason if each.ruling else "It had no verdict."
            lines += [f"{call.brief} was not made. {why}".strip() for call in each.actions]
    return lines


def _is_plain_and_small(ctx: Context, settings: RespondSettings) -> bool:
    """Tells whether the model is small, and the graph asks for no particular wording, shape or voice."""
    is_plain = settings.is_standard and not (settings.instructions or settings.shape or ctx.character)
    return is_plain and ctx.model_profile.needs_help_with_answers


def _is_done_by_one_step(work: Workspace) -> bool:
    """Tells whether the only finding is a sound one about the whole task, and is more than a search."""
    if len(work.findings) != 1 or not work.standing:
        return False
    finding = work.standing[0]
    return finding.goal == work.task and not finding.problem and not finding.is_read


def _passages_to_show(finding: Finding, ctx: Context) -> list[Passage]:
    """Returns a finding's evidence for the prompt. Its calls are last first, since `quote_passages` reverses them."""
    cited = [passage for passage in finding.evidence if passage.source in finding.sources]
    shown = finding.evidence
    if cited and ctx.model_profile.needs_help_with_answers:  # Passages that were not used lead a small model astray.
        shown = cited
    calls = [passage for passage in shown if passage.text in finding.log]
    return [*(passage for passage in shown if passage not in calls), *reversed(calls)]


def _cut_to_fit(evidence: list[Passage], ctx: Context) -> list[Passage]:
    """Returns the passages with the longest cut, so that all fit in the model's room for evidence."""
    length = fair_length([passage.text for passage in evidence], ctx.model_profile.evidence_tokens)
    cut = sum(len(passage.text) > length for passage in evidence)
    if cut:
        ctx.note(f"To fit the prompt, {cut} of {len(evidence)} passages are cut to {length:,} characters.")
    return [Passage(source=passage.source, text=cut_middle(passage.text, length)) for passage in evidence]


def _choose_sources(task: str, answer: str, work: Workspace, evidence: list[Passage]) -> list[str]:
    """Returns the sound findings' sources and any that the answer draws on or, failing those, all that was read."""
    sources = [source for finding in work.standing if not finding.problem for source in finding.sources]
    sources += [passage.source for passage in evidence if f"[{passage.source}]" in answer]
    sources += [passage.source for passage in passages_behind(task, answer, evidence)]
    return list(dict.fromkeys(sources or (passage.source for passage in evidence)))


def _doubts_about_work(state: State, work: Workspace) -> list[str]:
    """Returns what the loop has left unresolved: contradictions, stopped actions, and weak or undone steps."""
    untried = [f"{step.goal} (not done)" for step in work.untried]
    doubts = [f"Contradiction: {text}" for text in work.contradictions]
    stopped = _stopped_actions(work)
    if stopped or work.ending:  # The work was cut short. Otherwise a verdict found the untried steps needless.
        doubts += [*stopped, *untried]
    if work.reply and work.findings[-1].problem:
        doubts.append(f"The model was stopped, because {work.findings[-1].problem}.")
    planned = {step.id for step in work.plan}  # A step that a replan dropped no longer matters.
    doubts += [f"{each.goal} ({each.problem})" for each in work.findings if each.problem and each.step in planned]
    escalation = escalation_in(state)
    if escalation:
        missing = [f"{part} (not done)" for part in state.get("verdict", {}).get("missing", ())]
        return [escalation, *doubts, *untried, *missing]
    return doubts
