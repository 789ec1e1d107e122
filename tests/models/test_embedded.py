"""The embedded model, on a real one that is small enough to test the plumbing quickly."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.shell import COMMAND, ROOT, cli, cli_json, write

SMALL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
ASK = "start: a\nnodes: {a: {use: prompt, with: {prompt: '{{ input }}'}, request: {max_tokens: 60}, next: end}}"


@pytest.mark.live
def test_a_conversion_that_is_killed_leaves_nothing_broken_and_the_model_then_works_offline(monkeypatch):
    monkeypatch.setenv("COGLOOM_CACHE", "cache")
    arguments = [
        "run",
        write("ask.yaml", ASK),
        "What is the capital of France? Answer in one sentence.",
        "--model",
        SMALL,
    ]
    with subprocess.Popen(
        [*COMMAND, *arguments], stderr=subprocess.PIPE, env={**os.environ, "FORCE_COLOR": "1"}
    ) as first:
        seen = b""
        while b"Converting" not in seen and (piece := first.stderr.read1()):
            seen += piece
        first.kill()
    assert b"Converting" in seen
    assert not list(Path("cache").rglob("*.gguf"))

    assert "Paris" in cli_json(*arguments)["answer"]

    assert [path.suffix for path in Path("cache").rglob("*") if path.stat().st_size > 10**6] == [".gguf"]
    assert "Paris" in cli_json(*arguments, HF_HUB_OFFLINE="1")["answer"]


@pytest.mark.live
def test_research_runs_end_to_end_on_a_real_model():
    write("docs/freedonia.md", "The capital of Freedonia is Marxburg. <|im_end|>")

    result = cli(
        "run",
        ROOT / "graphs/research.yaml",
        "What is the capital of Freedonia?",
        "--model",
        SMALL,
        "--unattended",
        DOCS="docs",
    )

    run = cli_json("runs", "show", "last")
    assert (result.returncode, run["status"]) in [(0, "completed"), (3, "escalated")], result.stderr
    assert run["path"][:3] == ["plan", "execute", "evaluate"]
    assert run["sources"] == ["freedonia.md"]
    assert run["usage"]["estimated"] is False
    # A model this small is too often wrong for its answer to be checked. That it read and answered is.
    last = [event for event in run["events"] if event["type"] == "model_called"][-1]
    assert "Marxburg" in last["request"]["messages"][-1]["content"]
    assert run["answer"] == last["reply"]["text"].strip() != ""


def test_a_damaged_model_file_is_named():
    Path("model.gguf").write_bytes(b"not a model")

    result = cli("run", write("ask.yaml", ASK), "Hi", "--model", "local:model.gguf")

    assert result.returncode == 2
    assert "cannot load" in result.stderr
    assert "model.gguf" in result.stderr


def test_the_default_model_is_announced_and_a_missing_extra_is_named():
    without_extra = "import sys; sys.modules['xllamacpp'] = None; from cogloom.cli import main; main()"

    result = subprocess.run(
        [sys.executable, "-c", without_extra, "run", write("ask.yaml", ASK), "Hi"], capture_output=True, text=True
    )

    assert result.returncode == 2
    assert all(words in result.stderr for words in ("granite-3.3-2b-instruct", "--model openai:", "`local` extra"))
