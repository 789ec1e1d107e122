"""Postgres behind a real connection pooler."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from cogloom import node
from support.agents import one_node


@pytest.fixture
def pooled(shared, monkeypatch):
    """PgBouncer in transaction mode, with two connections for everyone and no prepared statements."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed.")
    real = urlsplit(os.environ["COGLOOM_DATABASE"])
    with socket.socket() as probe, tempfile.TemporaryDirectory() as folder:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder).chmod(0o755)
        Path(folder, "pool.ini").write_text(
            f"[databases]\nshop = host={real.hostname} port={real.port} dbname={real.path[1:]} user={real.username} "
            f"{f'password={real.password}' if real.password else ''}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        with subprocess.Popen([program, f"{folder}/pool.ini"], user="nobody" if os.getuid() == 0 else None) as pooler:
            while pooler.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.05)
            monkeypatch.setenv("COGLOOM_DATABASE", f"postgresql://anyone@127.0.0.1:{port}/shop")
            yield
            pooler.kill()


@pytest.mark.usefixtures("pooled")
def test_postgres_works_behind_a_pooler_in_transaction_mode():
    grow = node(writes=["log"])(lambda state: {"log": [*state["log"], "entry"]})
    graph = one_node(grow, state={"log": {"default": [], "scope": "thread"}}, output="log")

    async def turns():
        return await asyncio.gather(*(graph.arun(thread=f"t{at % 4}") for at in range(24)))

    assert sorted(len(run.output) for run in asyncio.run(turns())) == sorted([*range(1, 7)] * 4)
