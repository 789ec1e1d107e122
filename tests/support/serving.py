"""Servers and workers as processes, and a small agent whose side effects can be counted."""

import json
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg

from support import forked
from support.shell import write


@contextmanager
def started(*arguments):
    """The process, once it has said that it is ready, and what it said."""
    with forked.Process([*arguments, "--json"]) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGCONT)
            process.kill()


@contextmanager
def served(*arguments, port=0):
    with (
        started("serve", *arguments, "--port", port) as (process, said),
        httpx.Client(base_url=said["url"], timeout=90) as client,
    ):
        client.process = process
        yield client


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


def outlast_a_lease():
    """Waits until a lease in Postgres is renewed, and the time that this renewal bought has run out."""
    with psycopg.connect(os.environ["COGLOOM_DATABASE"], autocommit=True) as connection:

        def ask(query, *values):
            return connection.execute(query, values).fetchone()[0]

        first = ask("SELECT max(expires) FROM cogloom.leases")
        renewed = eventually(lambda: ask("SELECT max(expires) FROM cogloom.leases WHERE expires > %s", first))
        eventually(lambda: ask("SELECT extract(epoch FROM clock_timestamp()) > %s", renewed))


def effects():
    return Path("effects.txt").read_text().split() if Path("effects.txt").exists() else []


def events_in(response):
    """Each server-sent event's fields."""
    fields = {}
    for line in response.iter_lines():
        if line and not line.startswith(":"):
            fields[line.partition(":")[0]] = line.partition(": ")[2]
        elif fields and not line:
            yield fields
            fields = {}


def shop():
    """It ships what it is given, which needs approval for "big" things, and then waits while a file "hold" exists."""
    write(
        "shop.py",
        """
        import asyncio
        import os
        from pathlib import Path

        from cogloom import Context, node

        def ship(item: str, ctx: Context) -> str:
            "Ships an item."
            with Path("effects.txt").open("a") as file:
                file.write(item + ctx.tool_context.get("token", "") + "\\n")
            return f"shipped {item}"

        def is_big(item):
            return item.startswith("big")

        @node(reads=["input"], writes=["answer"], model_calls=0)
        async def work(state, ctx):
            done = await ctx.call("ship", item=state["input"])
            Path(f"at-{os.getpid()}").touch()
            if state["input"].isalnum():
                Path(f"at-item-{state['input'][:20]}").touch()
            while Path("hold").exists():
                await asyncio.sleep(0.05)
            return {"answer": done}
        """,
    )
    return write(
        "shop.yaml",
        """
        tools:
          ship: {use: "shop.py:ship", approval: {when: "shop.py:is_big"}}
        start: work
        nodes:
          work: {use: "shop.py:work", next: end}
        """,
    )
