import os

import pytest
from hypothesis import HealthCheck, settings

import cogloom
from support.endpoint import Endpoint

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has a folder and a store of its own, and no way to reach a real endpoint."""
    ours = ("COGLOOM_MODEL", "COGLOOM_EMBEDDER", "COGLOOM_OTEL", "DOCS", "LOGS", "RUNBOOKS")
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", *ours):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COGLOOM_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def endpoint(monkeypatch):
    """A scripted OpenAI-compatible server on loopback, which every graph then uses."""
    with Endpoint() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("COGLOOM_MODEL", "openai:scripted")
        yield server


@pytest.fixture
def memory():
    with cogloom.Memory.open() as opened:
        yield opened


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
