"""After a task: what worked and what failed, taken from the run's own findings with no model call."""

from cogloom.core.assessor import Assessor, Learned
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Item
from cogloom.core.state import State
from cogloom.core.verdict import escalation_in
from cogloom.core.workspace import Workspace
from cogloom.util.values import shorten
from cogloom.util.words import same_wording

_STEPS = 6


def _keep(state: State, ctx: InnerContext) -> Learned:
    work, task = Workspace.of(state), f"Task: {shorten(state['input'], 400)}"
    sound = [finding for finding in work.standing if not finding.problem]
    worked = [shorten(finding.goal, 120) for finding in sound][:_STEPS]
    failed = [
        f"{shorten(finding.goal, 120)} ({shorten(finding.problem or 'its result was turned down', 160)})"
        for finding in work.findings
        if finding not in sound
    ][:_STEPS]
    thought = (state["assessments"].get("reflection") or {}).get("thought", "")
    parts = {"Worked": "; ".join(worked), "Failed": "; ".join(failed), "Gave up": escalation_in(state)}
    lines = [f"{label}: {shorten(text, 1800)}" for label, text in (parts | {"Thought": thought}).items() if text]
    earlier = [
        old for old in ctx.memory.list(kind="lesson") if same_wording(old.text.split("\n")[0]) == same_wording(task)
    ]
    if not failed:  # A failure that was avoided this time is still worth knowing.
        lines += [line for old in earlier[-1:] for line in old.text.split("\n") if line.startswith("Failed: ")]
    kept = Item(
        kind="lesson", text="\n".join([task, *lines]), thread=ctx.thread, supersedes=[old.id for old in earlier]
    )
    return Learned({"worked": worked, "failed": failed}, [kept])


def _had_a_task(state: State) -> bool:
    return bool(state["findings"] and state["input"].strip()) and not _only_replied(Workspace.of(state))


def _only_replied(work: Workspace) -> bool:
    return bool(work.reply) and work.is_plain_turn


lesson = Assessor(
    name="lesson",
    description="Keeps what worked and what failed in a task, for the planner to see on similar ones.",
    handler=_keep,
    validate=_had_a_task,
    always_run=True,
    model_calls=0,
)
