import gc
import os
import secrets
import shutil
import signal
import tempfile
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings

import cogloom
from cogloom.server.stack import Stack
from support.endpoint import Endpoint
from support.shortcuts import take_shortcuts

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
take_shortcuts()


def pytest_collection_finish():
    gc.freeze()  # All that the tests import would otherwise be searched for garbage again and again.


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has a folder and a store of its own, and no way to reach a real endpoint."""
    ours = ("DOCS", "LOGS", "RUNBOOKS")
    for name in (
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        *ours,
        *(name for name in os.environ if name.startswith("COGLOOM_")),
    ):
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
def graphs_choose_their_models(endpoint, monkeypatch):
    monkeypatch.delenv("COGLOOM_MODEL")


@pytest.fixture
def memory():
    with cogloom.Memory.open() as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed. Install it, or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def stack():
    """A real Postgres, Chroma server and Temporal. Not under pytest's folder, which only its owner may enter."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            servers = Stack(Path(folder))
        except cogloom.InputError as missing:
            pytest.skip(str(missing))
        with servers:
            yield servers


@pytest.fixture
def shared(stack, monkeypatch):
    """Every command then uses a new database in Postgres, and the Chroma server."""
    address, name = stack.settings["COGLOOM_DATABASE"], f"test_{secrets.token_hex(4)}"
    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    monkeypatch.setenv("COGLOOM_DATABASE", f"{address.rpartition('/')[0]}/{name}")
    monkeypatch.setenv("COGLOOM_CHROMA", stack.settings["COGLOOM_CHROMA"])
    return stack


@pytest.fixture
def fleet(shared, monkeypatch):
    monkeypatch.setenv("COGLOOM_TEMPORAL", shared.settings["COGLOOM_TEMPORAL"])
    monkeypatch.setenv("COGLOOM_LEASE_SECONDS", "3")
    return shared


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
