import os

import pytest
from hypothesis import HealthCheck, settings

from support.endpoint import Endpoint

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has a folder and a store of its own, and no way to reach a real endpoint."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "COGLOOM_MODEL", "COGLOOM_OTEL", "DOCS", "LOGS", "RUNBOOKS"):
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
