"""OpenTelemetry spans from a run's events, by the GenAI conventions. They carry no prompt, reply or argument."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING, Any

from cogloom.core import events
from cogloom.core.events import Event
from cogloom.engine.hook import StandingHook
from cogloom.util.errors import InputError

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

# The conventions' name for each provider that Cogloom or LangChain calls something else.
_PROVIDERS = {
    "local": "llama.cpp",
    **dict.fromkeys(["azure", "azure_openai"], "azure.ai.openai"),
    "azure_ai": "azure.ai.inference",
    **dict.fromkeys(["aws", "amazon_bedrock", "anthropic_bedrock", "bedrock", "bedrock_converse"], "aws.bedrock"),
    **dict.fromkeys(["bedrock_mantle_anthropic", "bedrock_mantle_openai"], "aws.bedrock"),
    "google_genai": "gcp.gemini",
    **dict.fromkeys(["google_vertexai", "google_anthropic_vertex"], "gcp.vertex_ai"),
    "ibm": "ibm.watsonx.ai",
    **dict.fromkeys(["mistral", "mistralai"], "mistral_ai"),
    "xai": "x_ai",
}


@cache
def _tracer() -> Tracer:
    """Returns a tracer of the program's own provider, or else of one that exports as the OTEL_* variables say."""
    try:
        from opentelemetry import trace

        if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return trace.get_tracer("cogloom")
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise InputError("COGLOOM_OTEL needs Cogloom's `otel` extra. Install it, or unset the variable.") from error
    provider = TracerProvider(
        resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "cogloom")})
    )
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("cogloom")


class TracingHook(StandingHook):
    """Turns a run's events into spans. A run has one `invoke_agent` span for each stretch between pauses."""

    def applies(self) -> bool:
        if os.environ.get("COGLOOM_OTEL", "").strip().lower() not in ("1", "true", "yes", "on"):
            return False
        self._start = self.session.start
        self._tracer = _tracer()
        self._open: dict[str, Span] = {}  # By scope, or by call.
        return True

    def on_recorded(self, event: Event) -> None:
        if not self._open:
            self._begin_run(event)
        match event:
            case events.VisitStarted():
                self._visit_span(event)
            case events.VisitFinished():
                self._end_visit(event)
            case events.Retried():
                self._parent_span(event).add_event("retry", {"cogloom.attempt": event.attempt}, int(event.time * 1e9))
            case events.ModelCalled():
                self._trace_model_call(event)
            case events.ToolStarted():
                self._begin_tool_call(event)
            case events.ToolFinished():
                _end_span(self._open.pop(event.call), event, "tool_error" if event.error else None)
            case events.RunFinished():
                self._end_run(event)

    def _begin_run(self, event: Event) -> None:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": self._start.graph,
            "cogloom.run.id": self._start.run_id,
            "gen_ai.conversation.id": self._start.thread or self._start.run_id,
        }
        self._open[""] = self._begin_span(f"invoke_agent {self._start.graph}", None, event.time, attributes)

    def _end_run(self, event: events.RunFinished) -> None:
        self._open[""].set_attribute("cogloom.run.status", event.status)
        error = "run_failed" if event.status == "failed" else None
        while self._open:
            _, span = self._open.popitem()
            _end_span(span, event, error)

    def _begin_tool_call(self, event: events.ToolStarted) -> None:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": event.tool,
            "gen_ai.tool.call.id": event.call,
        }
        self._open[event.call] = self._begin_span(
            f"execute_tool {event.tool}", self._parent_span(event), event.time, attributes
        )

    def _end_visit(self, event: events.VisitFinished) -> None:
        span = self._visit_span(event)
        span.set_attribute("cogloom.next", event.next)
        verdict = event.update.get("verdict")
        if verdict:
            keys = ("recommendation", "rules", "confidence")
            span.set_attributes({f"cogloom.verdict.{key}": verdict[key] for key in keys})
        _end_span(self._open.pop(event.scope), event, "node_error" if event.error else None)

    def _visit_span(self, event: Event) -> Span:
        # A visit that is taken up again after a pause is not announced again.
        if event.scope not in self._open:
            attributes = {"cogloom.node": event.node, "cogloom.visit": event.scope}
            self._open[event.scope] = self._begin_span(
                f"visit {event.node}", self._parent_span(event), event.time, attributes
            )
        return self._open[event.scope]

    def _parent_span(self, event: Event) -> Span:
        scope = event.scope
        while scope not in self._open:
            scope = scope.rpartition("/")[0]
        return self._open[scope]

    def _trace_model_call(self, event: events.ModelCalled) -> None:
        prefix, _, name = event.model.partition(":")
        provider = event.provider or prefix
        request = event.request
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": name or provider,
            "gen_ai.request.max_tokens": request.get("max_tokens", request.get("max_completion_tokens")),
            "gen_ai.request.temperature": request.get("temperature"),
            "gen_ai.output.type": "json" if "response_format" in request else "text",
        }
        if event.reply:
            attributes["gen_ai.response.finish_reasons"] = [event.reply.finish]
            if tokens := event.reply.tokens:
                attributes["gen_ai.usage.input_tokens"] = tokens.input
                attributes["gen_ai.usage.output_tokens"] = tokens.output
                attributes["gen_ai.usage.cache_read.input_tokens"] = tokens.cached
                attributes["gen_ai.usage.cache_creation.input_tokens"] = tokens.cache_written
                attributes["cogloom.usage.estimated"] = tokens.estimated
        span = self._begin_span(
            f"chat {name or provider}", self._parent_span(event), event.time - event.seconds, attributes
        )
        _end_span(span, event, "model_error" if event.error else None)

    def _begin_span(self, name: str, parent: Span | None, time: float, attributes: dict[str, Any]) -> Span:
        from opentelemetry.trace import SpanKind, set_span_in_context

        return self._tracer.start_span(
            name,
            context=set_span_in_context(parent) if parent else None,
            kind=SpanKind.CLIENT if name.startswith("chat ") else SpanKind.INTERNAL,
            attributes={key: value for key, value in attributes.items() if value is not None},
            start_time=int(time * 1e9),
        )


def _end_span(span: Span, event: Event, error: str | None) -> None:
    from opentelemetry.trace import StatusCode

    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(int(event.time * 1e9))
