"""Why a reply ended, from the words of each provider's SDK."""

from collections.abc import Iterable
from typing import Any, Literal

Ending = Literal["stop", "length", "refusal", "malformed", "paused"]
_REASONS: dict[Ending, set[str]] = {
    "refusal": {
        *("refusal", "content_filter", "content_filtered", "guardrail_intervened"),
        # Gemini's.
        *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii", "escalation", "model_armor"),
        *("image_safety", "image_prohibited_content", "image_recitation", "pup_limited_disabled"),
    },
    # The provider says to discard the reply, and not to make its tool calls.
    "malformed": {
        *("schema_enforcement_failed", "malformed_model_output", "malformed_tool_use"),
        *("malformed_function_call", "malformed_response", "unexpected_tool_call", "too_many_tool_calls"),
    },
    "length": {"length", "max_tokens", "incomplete", "model_length", "model_context_window_exceeded", "continuation"},
    "paused": {"pause_turn"},
}


def classify_ending(reasons: Iterable[Any]) -> Ending:
    """Returns the gravest ending among the reasons that a provider gave for one reply."""
    # Gemini's compatible API writes "function_call_filter: MALFORMED_FUNCTION_CALL".
    words = {str(reason).rpartition(" ")[2].lower() for reason in reasons}
    for ending, known in _REASONS.items():
        if words & known:
            return ending
    return "stop"
