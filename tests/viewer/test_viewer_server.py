"""The viewer's server answers its own page, and nothing else."""

import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

import cogloom
from support.browsing import ask, desk, viewer
from support.shell import cli


def test_a_wrong_host_origin_or_token_is_refused_and_decides_nothing(endpoint):
    run = cogloom.load(desk(endpoint)).run("Refund order A7.")
    approval = "POST", f"/api/runs/{run.run_id}/decide", json.dumps({"id": run.pending[0].id, "button": "approve"})
    with viewer() as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        wrongs = [
            {"Host": "rebound.example"},
            {"Origin": "http://other.example"},
            {"Origin": "null"},
            {"Authorization": ""},
            {"Authorization": "Bearer é"},
        ]
        assert [ask(url, *approval, **wrong)[0] for wrong in wrongs] == [403, 403, 403, 401, 401]
        assert ask(url, "GET", "/", Authorization="")[0] == 401
        assert ask(url, "GET", f"/api/runs?{urlsplit(url).query}", Authorization="")[0] == 401
        assert json.loads(ask(url, "GET", f"/api/runs/{run.run_id}")[1])["status"] == "waiting"
    assert not Path("refunds.txt").exists()


def test_a_bad_request_gets_a_plain_error_and_no_path_can_be_named(endpoint):
    run = cogloom.load(desk(endpoint)).run("Refund order A7.")
    fork = f"/api/runs/{run.run_id}/fork"
    with viewer() as url:
        replies = [
            ask(url, "POST", fork, body)
            for body in ("{", '{"at": 99}', '{"at": 1, "values": "x: 1"}', " " * 2**20 + "{}")
        ]
        replies += [
            ask(url, "GET", f"/api/{path}") for path in ("graphs/desk.yaml", "runs/nope", "evals/nope", "memory/item")
        ]

    assert {status for status, _ in replies} == {400}
    assert 'no visit \\"99\\"' in replies[1][1]


def test_a_saved_page_has_no_source_file_and_bad_names_are_refused(endpoint):
    cogloom.load(desk(endpoint)).run("Refund order A7.")

    assert cli("view", "-o", "run.html").returncode == 0

    assert "tools.py" not in Path("run.html").read_text("utf-8")
    assert str(Path.cwd()) not in Path("run.html").read_text("utf-8")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        wrongs = [["nope"], ["gone.yaml"], ["-o", "run.pdf"], ["--port", taken.getsockname()[1]]]
        assert [cli("view", *wrong).returncode for wrong in wrongs] == [2] * 4
