import asyncio
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from cogloom.cli.arguments import serving_options
from cogloom.cli.output import common_options, say


@click.command("serve")
@serving_options
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs a key.")
@click.option("--port", type=click.IntRange(0, 65535), default=8420, show_default=True)
@click.option(
    "--allow-origin",
    "origins",
    metavar="ORIGIN",
    multiple=True,
    help="A site whose pages may call the server, such as http://localhost:3000. Repeat it for more.",
)
@click.option(
    "--max-runs",
    type=click.IntRange(1, 10_000),
    default=256,
    show_default=True,
    help="Under way at once. More get 429.",
)
@common_options
def command(
    graphs: tuple[Path, ...],
    model: str | None,
    drain: float,
    host: str,
    port: int,
    origins: tuple[str, ...],
    max_runs: int,
    as_json: bool,
) -> None:
    """Serve graphs, or LangGraph apps as file.py:name, over HTTP, also as OpenAI chat models and AG-UI agents."""
    from cogloom.cli.progress import announce_embedded
    from cogloom.engine.options import Options
    from cogloom.server.app import serve
    from cogloom.server.graphs import load_programs
    from cogloom.server.origins import parse_origin

    allowed = [parse_origin(origin) for origin in origins]
    stdout = sys.stdout

    def on_ready(url: str) -> None:
        with redirect_stdout(stdout):
            if as_json:
                print(json.dumps({"url": url, "graphs": list(programs)}), flush=True)
            else:
                say(url)
        say(f"Serving {', '.join(programs)}. Chat clients take {url}/v1 as their base URL. Ctrl-C stops it.", err=True)

    with redirect_stdout(sys.stderr):
        programs = load_programs(graphs)
        options = Options(model=model).with_host(announce=announce_embedded)
        asyncio.run(serve(programs, options, host, port, allowed, max_runs, drain, on_ready))
