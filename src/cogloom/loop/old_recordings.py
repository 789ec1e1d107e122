"""Lets recordings that were made with the first release's built-in prompts replay with today's."""

from cogloom.core.context import Context
from cogloom.core.inner_context import journal_of
from cogloom.core.prompt_match import Wording
from cogloom.util.values import as_text


def describe_prompt(ctx: Context, wording: Wording) -> None:
    journal_of(ctx).wording = wording


def skipped_reading(ctx: Context, question: str) -> bool:
    """That release had no model read passages which shared few words with the question."""
    calls = recording.of_first_release if (recording := journal_of(ctx).recording) else []
    prompts = (as_text(call["asked"]["messages"][-1].get("content")) for call in calls)
    return bool(calls) and not any(f"Question: {question}" in prompt for prompt in prompts)


def recorded_query(ctx: Context, question: str, query: str) -> str:
    """That release left answers out of a lookup's query if they shared few words with their passages."""
    if not (recording := journal_of(ctx).recording) or not recording.of_first_release:
        return query
    calls = [call["asked"]["arguments"] for call in recording.calls if call["kind"] == "tool"]
    queries = [each for arguments in calls for each in arguments.values() if isinstance(each, str)]
    return query if query in queries else next((each for each in queries if each.startswith(question)), query)
