"""After a task: what worked and what failed, taken from the run's own findings with no model call."""

from cogloom.core.assessor import Assessor, Learned
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Item
from cogloom.core.state import State
from cogloom.core.verdict import escalation_in
from cogloom.core.workspace import Finding, Workspace
from cogloom.util.values import shorten
from cogloom.util.words import same_wording

_STEPS = 6


def _draw_lesson(state: State, ctx: InnerContext) -> Learned:
    work = Workspace.of(state)
    sound = [finding for finding in work.standing if not finding.problem]
    unsound = [finding for finding in work.findings if finding not in sound]
    worked = [shorten(finding.goal, 120) for finding in sound[:_STEPS]]
    failed = [_describe_failure(finding) for finding in unsound[:_STEPS]]
    reflection = state["assessments"].get("reflection") or {}
    parts = {
        "Worked": "; ".join(worked),
        "Failed": "; ".join(failed),
        "Gave up": escalation_in(state),
        "Thought": reflection.get("thought", ""),
    }
    lines = [f"{label}: {shorten(text, 1800)}" for label, text in parts.items() if text]

    task = f"Task: {shorten(state['input'], 400)}"
    lessons = ctx.memory.list(kind="lesson")
    earlier = [old for old in lessons if same_wording(old.text.split("\n")[0]) == same_wording(task)]
    if earlier and not failed:  # A failure that was avoided this time is still worth knowing.
        lines += [line for line in earlier[-1].text.split("\n") if line.startswith("Failed: ")]
    text = "\n".join([task, *lines])
    item = Item(kind="lesson", text=text, thread=ctx.thread, supersedes=[old.id for old in earlier])
    return Learned({"worked": worked, "failed": failed}, [item])


def _describe_failure(finding: Finding) -> str:
    problem = finding.problem or "its result was turned down"
    return f"{shorten(finding.goal, 120)} ({shorten(problem, 160)})"


def _had_a_task(state: State) -> bool:
    return bool(state["findings"] and state["input"].strip()) and not _only_replied(Workspace.of(state))


def _only_replied(work: Workspace) -> bool:
    return bool(work.reply) and work.is_plain_turn


lesson = Assessor(
    name="lesson",
    description="Keeps what worked and what failed in a task, for the planner to see on similar ones.",
    handler=_draw_lesson,
    validate=_had_a_task,
    always_run=True,
    model_calls=0,
)
