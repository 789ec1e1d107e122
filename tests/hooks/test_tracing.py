"""OpenTelemetry spans, as a collector on loopback receives them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.agents import plan, verdict
from support.dialects import Said
from support.kinds import Provider
from support.shell import ROOT, cli_json, write


@pytest.fixture
def spans(monkeypatch):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend(
                span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield received
        server.shutdown()


def test_spans_are_off_by_default_and_then_follow_the_conventions_without_content(endpoint, spans):
    write("docs/a.md", "The capital of Freedonia is Marxburg.")
    endpoint.script(
        Plan=plan("What is the capital of Freedonia?"), text="Marxburg", EvaluationResult=verdict("TERMINATE", 0.3)
    )
    arguments = ["run", ROOT / "graphs/research.yaml", "Capital of Freedonia?"]

    cli_json(*arguments, DOCS="docs")
    assert spans == []
    cli_json(*arguments, DOCS="docs", COGLOOM_OTEL="1")

    names = {span.span_id: span.name for span in spans}
    tree = {(names.get(span.parent_span_id), span.name) for span in spans}
    visits = [f"visit {name}" for name in ("plan", "execute", "evaluate", "respond")]
    assert tree == {
        (None, "invoke_agent research"),
        *(("invoke_agent research", visit) for visit in visits),
        *((visit, "chat scripted") for visit in visits),
        ("visit execute", "execute_tool search"),
        ("visit respond", "execute_tool search"),
    }
    chat = {each.key: each.value for each in next(span for span in spans if span.name == "chat scripted").attributes}
    assert (chat["gen_ai.provider.name"].string_value, chat["gen_ai.usage.input_tokens"].int_value) == ("openai", 10)
    assert "Freedonia" not in str(spans)


def test_a_span_has_the_cached_tokens_and_the_standard_name_of_its_provider(endpoint, spans, monkeypatch):
    provider = Provider("bedrock", endpoint, monkeypatch)
    provider.says(Said("Hello.", usage={"cacheReadInputTokens": 900, "cacheWriteInputTokens": 60}))
    graph = {
        "models": {"default": provider.model()},
        "start": "a",
        "nodes": {"a": {"use": "prompt", "with": {"prompt": "Hi"}, "next": "end"}},
    }
    monkeypatch.delenv("COGLOOM_MODEL")

    cli_json("run", write("graph.yaml", json.dumps(graph)), "Hi", COGLOOM_OTEL="1")

    (chat,) = [span for span in spans if span.name.startswith("chat")]
    values = {attribute.key: attribute.value for attribute in chat.attributes}
    assert values["gen_ai.provider.name"].string_value == "aws.bedrock"
    assert values["gen_ai.usage.cache_read.input_tokens"].int_value == 900
    assert values["gen_ai.usage.cache_creation.input_tokens"].int_value == 60
