"""What differs between a capable model and a small one. The prompts that differ are in `nodes/prompts/small`."""

from dataclasses import dataclass

from cogloom.core.messages import Profile


@dataclass(frozen=True)
class ModelProfile:
    evidence_tokens: int  # The room in a prompt for results and passages.
    history_tokens: int  # The room for the thread's earlier turns.
    rounds: int  # Of tool calls, for a step or a reply.
    can_judge: bool  # It can rule on an action and write a whole verdict. If not, see `small_judge.py`.
    needs_help_with_tools: bool  # It acts on guesses, and repeats itself. See `small_tool_loop.py`.
    needs_help_with_plans: bool  # It garbles actions, copies examples, and gives an empty plan for real work.
    needs_help_with_answers: bool  # It is led astray by long prompts, and by passages that do not matter.
    needs_help_with_facts: bool  # It credits a claim to the wrong speaker or message.


PROFILES: dict[Profile, ModelProfile] = {
    "general": ModelProfile(
        evidence_tokens=60_000,
        history_tokens=32_000,
        rounds=60,
        can_judge=True,
        needs_help_with_tools=False,
        needs_help_with_plans=False,
        needs_help_with_answers=False,
        needs_help_with_facts=False,
    ),
    "small": ModelProfile(
        evidence_tokens=2_500,
        history_tokens=2_500,
        rounds=6,
        can_judge=False,
        needs_help_with_tools=True,
        needs_help_with_plans=True,
        needs_help_with_answers=True,
        needs_help_with_facts=True,
    ),
}
